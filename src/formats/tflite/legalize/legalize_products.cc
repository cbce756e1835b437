#include "formats/tflite/legalize/legalize_products.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <utility>

#include "base/error.h"
#include "ops/facts.h"
#include "ops/kinds.h"
#include "ops/layers/batch_matmul.h"
#include "ops/layers/convolution.h"
#include "ops/movement/repeat.h"
#include "passes/fuse.h"
#include "passes/transposes.h"

namespace octavo::tflite {
namespace {

constexpr int kMostProductAxes = 5;

ValueId Required(ValueId id) {
  if (id == kAbsent)
    Fail("LiteRT multiplies on up to {} axes, and its open ones cannot be merged",
         kMostProductAxes);
  return id;
}

// The operand's matrices as one list, with an entry for each of the result's unless there is one.
ValueId ListedMatrices(Rewriter& graph, ValueId id, const Sizes& batch) {
  const Sizes own = *graph.facts().shape(id);
  const Sizes matrix(own.end() - 2, own.end());
  if (Volume(Sizes(own.begin(), own.end() - 2)).is(1)) return Required(graph.Reshaped(id, matrix));
  Sizes whole = batch;
  whole.insert(whole.end(), matrix.begin(), matrix.end());
  if (own != whole) {
    id = graph.Emit(ops::kBroadcastTo, NoAttributes{}, {id, Required(graph.Computed(whole))});
  }
  return Required(graph.Reshaped(id, {Volume(batch), matrix[0], matrix[1]}));
}

}  // namespace

void GiveConvolutionsBiases(Graph& graph) {
  for (Node& node : graph.nodes) {
    if (!IsLayer(node) || !IsImageOperator(node) || !node.has_input(kWeightsSlot) ||
        node.has_input(kBiasSlot))
      continue;
    const Value& weights = graph.values[node.inputs[kWeightsSlot]];
    const Shape shape = weights.type.shape;
    if (weights.type.dtype != DataType::kFloat32 || shape.rank() != 4 ||
        std::ranges::count(shape, 0) > 0 || weights.is_open(ChannelAxis(node)))
      continue;
    AddZeroBias(graph, node);
  }
}

void ChooseDefaultChannels(Graph& graph) {
  const auto has_open_channels = [&](const Node& node) {
    return IsLayer(node) && IsImageOperator(node) && node.has_input(0) &&
           node.has_input(kWeightsSlot) && node.get<ops::Convolution>().groups > 0 &&
           graph.values[node.inputs[0]].is_open(3) &&
           graph.values[node.inputs[kWeightsSlot]].type.shape.rank() == 4;
  };
  if (std::ranges::none_of(graph.nodes, has_open_channels)) return;
  Facts facts(graph);
  std::map<Size, int64_t> channels;
  for (const Node& node : graph.nodes) {
    facts.Learn(node);
    if (!has_open_channels(node) || facts.rank(node.inputs[0]) != 4) continue;
    const int64_t depth =
        ChannelAxis(node) == 0 ? graph.values[node.inputs[kWeightsSlot]].type.shape[3] : 1;
    if (depth > 0)
      channels[facts.shape(node.inputs[0])->back()] = depth * node.get<ops::Convolution>().groups;
  }
  const auto adopt = [&](ValueId id) {
    Shape sizes = graph.values[id].DefaultShape();
    for (int axis = 0; axis < facts.rank(id); ++axis) {
      const auto found = channels.find((*facts.shape(id))[axis]);
      if (found != channels.end()) sizes[axis] = found->second;
    }
    graph.values[id].default_sizes = sizes;
  };
  std::ranges::for_each(graph.inputs, adopt);
  InferShapes(graph);
  for (const Node& node : graph.nodes) std::ranges::for_each(node.outputs, adopt);
}

bool IsAwkwardProduct(const Graph& graph, const Node& node) {
  if (node.op != &ops::kBatchMatMul || !node.has_input(0) || !node.has_input(1)) return false;
  const auto rank = [&](size_t slot) { return graph.values[node.inputs[slot]].type.shape.rank(); };
  return std::max(rank(0), rank(1)) > kMostProductAxes ||
         (node.inputs[0] == node.inputs[1] && rank(0) > 2);
}

bool SpellOutProduct(Rewriter& graph, Node node) {
  graph.Check(node);
  const ValueId result = node.outputs[0];
  if (graph.facts().rank(result) < 0) return graph.Replace(node, node);
  const Sizes sizes = *graph.facts().shape(result);
  const bool merges = std::ssize(sizes) > kMostProductAxes;
  for (ValueId& id : node.inputs) {
    if (merges) id = ListedMatrices(graph, id, Sizes(sizes.begin(), sizes.end() - 2));
  }
  auto product = node.get<ops::BatchMatMul>();
  // XNNPACK changes a transpose that gives the right operand, even if that is the left one too.
  if (node.inputs[0] == node.inputs[1]) {
    AxisOrder order(graph.facts().rank(node.inputs[1]));
    std::iota(order.begin(), order.end(), 0);
    std::reverse(order.end() - 2, order.end());
    node.inputs[1] = Transposed(graph, node.inputs[1], order);
    product.transpose_right = !product.transpose_right;
  }
  const ValueId computed = graph.Emit(ops::kBatchMatMul, product, node.inputs, graph.type(result));
  return graph.Replace(result, merges ? Required(graph.Reshaped(computed, sizes)) : computed);
}

}  // namespace octavo::tflite
