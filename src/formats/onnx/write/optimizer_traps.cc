#include "formats/onnx/write/optimizer_traps.h"

#include <algorithm>
#include <cstdlib>
#include <span>
#include <utility>

#include "graph/bodies.h"
#include "ops/elementwise/arithmetic.h"
#include "ops/elementwise/binary.h"
#include "ops/elementwise/conversion.h"
#include "ops/elementwise/rectifier.h"
#include "ops/evaluate.h"
#include "ops/kinds.h"
#include "ops/layers/batch_matmul.h"
#include "ops/layers/channels_first.h"
#include "ops/layers/convolution.h"
#include "passes/fuse.h"

namespace octavo::onnx {
namespace {

// Whether the optimizer may look through the node, or merge it into a neighbour.
bool IsTransparent(const Graph& graph, const Node& node) {
  const auto is_constant = [&](ValueId id) {
    return id != kAbsent && graph.values[id].is_constant();
  };
  return OnlySelects(node) || LoneActivation(node) != ops::Activation::kNone ||
         node.op == &ops::kRelu0To1 || node.op == &ops::kCast ||
         (node.op == &ops::kAdd && std::ranges::any_of(node.inputs, is_constant));
}

}  // namespace

bool SaturatesPairs(const Node& product, const Value& weights, int64_t channels) {
  const Shape& shape = weights.type.shape;
  if (weights.type.dtype != DataType::kInt8 || shape.rank() < 2 || shape.count() == 0 ||
      product.op->has(Trait::kScatters)) {
    return false;
  }
  // The weights are [groups, depth, columns].
  int64_t depth = shape.count() / shape[0];
  int64_t columns = 1;
  if (product.op == &ops::kDepthwiseConv2D) {
    // With one filter for each channel it has a kernel of its own, which is exact.
    if (shape.back() == channels) return false;
    columns = shape.back();
    depth /= columns;
  } else if (product.op == &ops::kBatchMatMul) {
    const bool transposed = product.get<ops::BatchMatMul>().transpose_right;
    depth = shape[shape.rank() - (transposed ? 1 : 2)];
    columns = transposed ? 1 : shape.back();
  }
  const std::span<const int8_t> codes = weights.values<int8_t>();
  for (int64_t group = 0; group < std::ssize(codes); group += depth * columns) {
    for (int64_t step = 0; step + 1 < depth; step += 2) {
      const int64_t row = group + step * columns;
      for (int64_t at = row; at < row + columns; ++at) {
        if (std::abs(codes[at] + codes[at + columns]) > 128) return true;
      }
    }
  }
  return false;
}

bool NeedsUnsignedActivations(const Graph& graph, int64_t opset) {
  bool needed = opset >= 21;
  ForEachGraph(graph, [&](const Graph& one) {
    for (const Node& wrapped : one.nodes) {
      const Node node = ops::Unwrapped(wrapped);
      if (needed || !SumsProducts(node)) continue;
      const Value& weights = one.values[node.inputs[kWeightsSlot]];
      const int64_t channels = IsImageOperator(node) ? one.values[node.inputs[0]].type.shape[1] : 0;
      needed = !weights.is_constant() || SaturatesPairs(node, weights, channels) ||
               one.values[node.outputs[0]].type.dtype == DataType::kInt32;
    }
  });
  return needed;
}

Surroundings FindSurroundings(const Graph& graph) {
  std::vector<bool> quantized_later(graph.values.size());
  for (size_t index = graph.nodes.size(); index-- > 0;) {
    const Node node = ops::Unwrapped(graph.nodes[index]);
    const bool leads_there =
        node.op == &ops::kQuantize ||
        (IsTransparent(graph, node) &&
         std::ranges::any_of(node.outputs, [&](ValueId id) { return quantized_later[id]; }));
    for (const ValueId id : node.inputs) {
      if (leads_there && id != kAbsent) quantized_later[id] = true;
    }
  }

  std::vector<bool> dequantized;
  for (const Value& value : graph.values) dequantized.push_back(IsScaled(value.type));
  for (const Node& wrapped : graph.nodes) {
    const Node node = ops::Unwrapped(wrapped);
    if ((node.op == &ops::kDequantize || IsTransparent(graph, node)) &&
        std::ranges::any_of(node.inputs,
                            [&](ValueId id) { return id != kAbsent && dequantized[id]; })) {
      for (const ValueId id : node.outputs) dequantized[id] = true;
    }
  }
  return {std::move(dequantized), std::move(quantized_later)};
}

}  // namespace octavo::onnx
