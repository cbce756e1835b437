#pragma once

#include <cstddef>
#include <span>
#include <string_view>

#include "base/function_ref.h"
#include "graph/graph.h"

namespace octavo::gradients {

struct BackwardPass {
  // Any computed tensor or input of the graph, as one run left it.
  FunctionRef<TensorView(ValueId)> tensor;
  // Adds the gradient of a float32 output.
  FunctionRef<void(size_t output, std::span<float> gradient)> seed;
  // Gets each float32 tensor's whole gradient, last first. NaN and infinity have become 0.
  FunctionRef<void(ValueId, std::span<const float> gradient)> visit;
};

// Takes gradients from the outputs of a float graph to all its computed tensors, in the time of
// about one run. It serves any graph: an operator without a rule counts as one that keeps the ratio
// of noise to signal, and so does whatever leads to the outputs if none of them is float32.
void PassBack(Graph graph, const BackwardPass& pass, std::string_view kernels);

}  // namespace octavo::gradients
