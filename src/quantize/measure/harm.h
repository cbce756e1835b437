#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "base/function_ref.h"
#include "graph/graph.h"
#include "quantize/measure/channel_groups.h"

// What an error inside a model does to its outputs. The error's own size says little about that:
// later layers amplify some errors, and average others away.
//
// One pass of gradients tells it for all tensors at once. Each output element gets a random sign,
// so the square of a gradient times an error is on average the squared error that arrives.
namespace octavo::quantize {

// Noise in the outputs counts as a share of what each of their parts can bear.
struct Tolerance {
  OutputPart part;
  double noise = 0;
};

// The harm of some errors in a tensor, whose channels are taken as independent.
double HarmOf(std::span<const float> gradient, std::span<const float> errors, int64_t channels);

// For one run of a float graph, whose tensors `tensor` gives. `seed` chooses the signs.
void VisitGradients(const Graph& graph, FunctionRef<TensorView(ValueId)> tensor,
                    std::span<const Tolerance> tolerances, uint64_t seed, std::string_view kernels,
                    FunctionRef<void(ValueId, std::span<const float> gradient)> visit);

}  // namespace octavo::quantize
