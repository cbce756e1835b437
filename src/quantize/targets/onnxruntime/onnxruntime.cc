#include "quantize/targets/onnxruntime/onnxruntime.h"

#include <algorithm>
#include <array>

#include "ops/elementwise/arithmetic.h"
#include "ops/elementwise/curve.h"
#include "ops/elementwise/rectifier.h"
#include "ops/kinds.h"
#include "ops/layers/pool.h"
#include "ops/movement/movement.h"
#include "ops/movement/pad.h"
#include "ops/movement/transpose.h"
#include "ops/reduction/reduction.h"
#include "ops/reduction/softmax.h"
#include "ops/training/onto_grid.h"
#include "quantize/targets/target.h"

namespace octavo::quantize {
namespace ort {
namespace {

constexpr auto kComputedOnCodes =
    std::to_array<const OpDef*>({&ops::kAdd, &ops::kMul, &ops::kLogistic, &ops::kLeakyRelu,
                                 &ops::kSoftmax, &ops::kAveragePool2D});

// Of the operators that only select.
constexpr auto kSelectedInFloat =
    std::to_array<const OpDef*>({&ops::kPad, &ops::kPadV2, &ops::kMirrorPad, &ops::kSpaceToDepth});

bool PoolsGlobally(const Graph& graph, const Node& node) {
  if (node.op != &ops::kMean || !node.has_input(1)) return false;
  const Value& axes = graph.values[node.inputs[1]];
  if (graph.values[node.inputs[0]].type.shape.rank() != 4 || !axes.data ||
      axes.type.shape != Shape{2} || !kIndices.contains(axes.type.dtype)) {
    return false;
  }
  const auto axis = [&](int index) {
    return ops::IntegerAt({&axes.type, axes.data->data()}, index) & 3;
  };
  // The height and the width, in either layout.
  return (axis(0) == 2 && axis(1) % 2 == 1) || (axis(1) == 2 && axis(0) % 2 == 1);
}

// What it would dequantize for stays float, which spares a rounding between two such nodes. A
// transposed convolution still gets the small weights.
bool HasKernel(const Graph& graph, const Node& node, DataType type) {
  const bool holds_a_range = node.op != &ops::WrittenOperator(node);
  return FormatHasKernel(graph, node, type) &&
         (holds_a_range || SumsProducts(node) || OnlySelects(node) || FusesCodes(graph, node));
}

bool TakesInt4(const Node& /*node*/, DataType /*activations*/, bool /*per_channel*/) {
  return false;
}

}  // namespace

bool FusesCodes(const Graph& graph, const Node& node) {
  if (SumsProducts(node)) return !node.op->has(Trait::kScatters);
  if (OnlySelects(node))
    return !IsElementwise(node) && std::ranges::count(kSelectedInFloat, node.op) == 0;
  return std::ranges::count(kComputedOnCodes, node.op) > 0 || PoolsGlobally(graph, node);
}

}  // namespace ort

const TargetDescription kOnnxRuntimeTarget{.id = Target::kOnnxRuntime,
                                           .allows_int16 = false,
                                           .bounds_weight_pairs = true,
                                           .has_kernel = ort::HasKernel,
                                           .takes_int4 = ort::TakesInt4,
                                           .examine = ort::Examine};

}  // namespace octavo::quantize
