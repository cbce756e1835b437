#pragma once

#include <span>
#include <vector>

#include "graph/graph.h"
#include "quantize/calibrate/range.h"
#include "quantize/plan/encoding.h"
#include "quantize/plan/plan.h"

namespace octavo::quantize {

// One bit of int16 is kept for values beyond those seen: clipping costs far more than rounding.
inline constexpr double kInt16Headroom = 2;

// How every float32 tensor of a graph is stored once it is quantized.
struct Parameters {
  // For each value, as the node that computes it or the caller who passes it stores it.
  std::vector<Encoding> values;
  // For each node, as it reads each of its operands.
  std::vector<std::vector<Encoding>> operands;
  // For each of the graph's outputs.
  std::vector<Encoding> outputs;
  Rounding rounding = Rounding::kFixedPoint;
};

// `ranges` has one entry for each value, which matters for the plan's ObservedValues. int16 tensors
// cover `extremes` as well, which may be empty.
Parameters ChooseParameters(const Graph& graph, const Plan& plan, std::span<const Range> ranges,
                            std::span<const Range> extremes);

}  // namespace octavo::quantize
