#include "quantize/prepare.h"

#include <algorithm>
#include <array>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "base/error.h"
#include "ops/arithmetic.h"
#include "ops/conversion.h"
#include "ops/pool.h"
#include "ops/reduction.h"
#include "ops/unsupported.h"
#include "passes/prune.h"
#include "passes/specialize.h"
#include "quantize/clamps.h"
#include "quantize/weighted_layer.h"

namespace octavo::quantize {
namespace {

bool IsQuantized(const Value& value) {
  return kQuantized.contains(value.type.dtype) && !value.type.quantization.empty();
}

// A dynamic-range layer: float data with quantized weights.
bool IsHybrid(const Graph& graph, const Node& node) {
  return node.op->scales != ScaleRule::kFloatOnly && node.op->scales != ScaleRule::kShared &&
         node.has_input(0) && graph.values[node.inputs[0]].type.dtype == DataType::kFloat32 &&
         node.has_input(kWeightsSlot) && IsQuantized(graph.values[node.inputs[kWeightsSlot]]);
}

void DequantizeHybridWeights(Graph& graph) {
  std::map<ValueId, ValueId> dequantized;
  for (Node& node : std::exchange(graph.nodes, {})) {
    if (IsHybrid(graph, node)) {
      ValueId& weights = node.inputs[kWeightsSlot];
      const auto [entry, is_new] = dequantized.try_emplace(weights);
      if (is_new) {
        const Value& stored = graph.values[weights];
        entry->second = graph.Add({stored.name, {DataType::kFloat32, stored.type.shape}});
        graph.nodes.push_back(
            MakeNode(ops::kDequantize, NoAttributes{}, {weights}, {entry->second}));
      }
      weights = entry->second;
    }
    graph.nodes.push_back(std::move(node));
  }
}

// `checked` has also folded what depends on the sample's shape, which is not wanted here.
void FoldConstants(Graph& graph, const Graph& checked) {
  for (Node& node : std::exchange(graph.nodes, {})) {
    const bool constant = std::ranges::all_of(
        node.inputs, [&](ValueId id) { return id == kAbsent || graph.values[id].is_constant(); });
    if (constant) {
      for (const ValueId id : node.outputs) {
        graph.values[id] = checked.values[id];
        graph.values[id].open_axes = 0;
        graph.values[id].open_rank = false;
      }
    } else {
      graph.nodes.push_back(std::move(node));
    }
  }
}

bool IsFloatConstant(const Graph& graph, ValueId id) {
  return graph.values[id].is_constant() && graph.values[id].type.dtype == DataType::kFloat32;
}

bool HasFloatWeights(const Graph& graph, const Node& node) {
  return node.op->scales == ScaleRule::kWeighted &&
         IsFloatConstant(graph, node.inputs[kWeightsSlot]);
}

ValueId AddBias(Graph& graph, std::string name, std::vector<float> values) {
  const Shape shape{std::ssize(values)};
  return graph.Add({.name = std::move(name),
                    .type = {DataType::kFloat32, shape},
                    .data = SharedBytes(std::move(values))});
}

// LiteRT's integer convolutions need a bias, and its int16 layers sum in 32 bits without one.
void AddMissingBiases(Graph& graph) {
  for (Node& node : graph.nodes) {
    if (!HasFloatWeights(graph, node) || node.has_input(kBiasSlot)) continue;
    const int64_t channels = graph.values[node.inputs[kWeightsSlot]].type.shape[ChannelAxis(node)];
    node.inputs.resize(std::max(node.inputs.size(), kBiasSlot + 1), kAbsent);
    node.inputs[kBiasSlot] =
        AddBias(graph, NodeName(graph, node) + "/bias", std::vector<float>(channels));
  }
}

// A pool keeps its operand's scale, which is far too coarse for the average of a whole image.
// MEAN gives the same result a scale of its own.
void TurnGlobalPoolsIntoMeans(Graph& graph, const Graph& checked) {
  const auto has_open_image_size = [&](ValueId id) {
    return graph.values[id].open_rank || graph.values[id].open_axes > 1;
  };
  if (std::ranges::any_of(graph.inputs, has_open_image_size)) return;
  for (Node& node : graph.nodes) {
    if (node.op != &ops::kAveragePool2D) continue;
    const auto& pool = node.get<ops::Pool>();
    const TensorType& image = checked.values[node.inputs[0]].type;
    const Shape& result = checked.values[node.outputs[0]].type.shape;
    const bool global =
        pool.filter == std::array{image.shape[1], image.shape[2]} && result[1] * result[2] == 1;
    if (!global || image.dtype != DataType::kFloat32 || pool.activation != ops::Activation::kNone) {
      continue;
    }
    const ValueId axes = graph.Add({.name = NodeName(graph, node) + "/axes",
                                    .type = {DataType::kInt32, {2}},
                                    .data = SharedBytes(std::vector<int32_t>{1, 2})});
    node = MakeNode(ops::kMean, ops::Reduction{.keep_dims = true}, {node.inputs[0], axes},
                    node.outputs);
  }
}

// If `sum` only adds or subtracts a constant for each channel of `layer`, moves it into the bias.
bool AbsorbBias(Graph& graph, const Graph& checked, Node& layer, const Node& sum) {
  if (sum.op != &ops::kAdd && sum.op != &ops::kSub) return false;
  const bool layer_first = sum.inputs[0] == layer.outputs[0];
  const ValueId other = sum.inputs[layer_first ? 1 : 0];
  if (!HasFloatWeights(graph, layer) || !IsFloatConstant(graph, layer.inputs[kBiasSlot]) ||
      !IsFloatConstant(graph, other) || (sum.op == &ops::kSub && !layer_first)) {
    return false;
  }
  const std::span<const float> old_bias = graph.values[layer.inputs[kBiasSlot]].values<float>();
  const std::span<const float> terms = graph.values[other].values<float>();
  const Shape& shape = graph.values[other].type.shape;
  const bool per_channel =
      terms.size() == 1 || (terms.size() == old_bias.size() && shape.back() == shape.count());
  const bool broadcasts_layer =
      checked.values[sum.outputs[0]].type.shape != checked.values[layer.outputs[0]].type.shape;
  if (!per_channel || broadcasts_layer) return false;

  std::vector<float> bias(old_bias.begin(), old_bias.end());
  for (size_t channel = 0; channel < bias.size(); ++channel) {
    bias[channel] += (sum.op == &ops::kSub ? -1.0F : 1.0F) * terms[channel % terms.size()];
  }
  layer.inputs[kBiasSlot] = AddBias(graph, graph.values[other].name, std::move(bias));
  return true;
}

// Makes `producer` do the work of `node` too, if it can. Nothing else reads its result.
bool Absorb(Graph& graph, const Graph& checked, Node& producer, const Node& node) {
  ops::Activation* activation = FusedActivation(producer);
  if (activation == nullptr || *activation != ops::Activation::kNone ||
      graph.values[producer.outputs[0]].type.dtype != DataType::kFloat32) {
    return false;
  }
  if (LoneActivation(node) != ops::Activation::kNone) {
    *activation = LoneActivation(node);
  } else if (AbsorbBias(graph, checked, producer, node)) {
    *activation = *FusedActivation(node);
  } else {
    return false;
  }
  producer.outputs = node.outputs;
  return true;
}

// Each fused node saves a rounding, and a clamp also narrows the range that its layer must cover.
void FuseIntoProducers(Graph& graph, const Graph& checked) {
  const std::vector<int> readers = CountReaders(graph);
  std::map<ValueId, size_t> producers;
  for (Node& node : std::exchange(graph.nodes, {})) {
    const auto absorbed = std::ranges::find_if(node.inputs, [&](ValueId id) {
      return producers.contains(id) && readers[id] == 1 &&
             Absorb(graph, checked, graph.nodes[producers.at(id)], node);
    });
    const bool stays = absorbed == node.inputs.end();
    const size_t index = stays ? graph.nodes.size() : producers.at(*absorbed);
    for (const ValueId id : node.outputs) producers[id] = index;
    if (stays) graph.nodes.push_back(std::move(node));
  }
}

}  // namespace

void RequireQuantizable(const Graph& graph) {
  ops::RequireSupported(graph);
  for (const Node& node : graph.nodes) {
    // Dynamic-range models also look rows up in quantized tables.
    if (node.op == &ops::kQuantize || node.op->scales == ScaleRule::kShared) continue;
    for (const ValueId id : node.outputs) {
      if (!IsQuantized(graph.values[id])) continue;
      Fail("the model is already quantized: {} computes in {}. Start from its float form",
           Describe(graph, node), ToString(graph.values[id].type.dtype));
    }
  }
}

Graph Prepare(Graph graph, std::span<const TensorView> sample, uint64_t max_memory) {
  PruneNodes(graph);
  DequantizeHybridWeights(graph);
  const Graph checked = Specialize(graph, sample, max_memory);
  FoldConstants(graph, checked);
  AddMissingBiases(graph);
  FuseIntoProducers(graph, checked);
  TurnGlobalPoolsIntoMeans(graph, checked);
  return graph;
}

}  // namespace octavo::quantize
