#include "compare/roundings.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "data/values.h"
#include "ops/elementwise/activation.h"
#include "ops/elementwise/conversion.h"
#include "ops/evaluate.h"
#include "ops/kinds.h"
#include "passes/fuse.h"

namespace octavo::report {
namespace {

bool IsIntegerProduct(const Graph& graph, const Node& node) {
  return SumsProducts(node) && IsScaled(graph.values[node.inputs[0]].type);
}

bool CanGiveReals(const Graph& graph, const Node& node) {
  return IsIntegerProduct(graph, node) && node.rounding == Rounding::kHalfEven &&
         IsScaled(graph.values[node.outputs[0]].type) &&
         (!node.has_input(kBiasSlot) || graph.values[node.inputs[kBiasSlot]].is_constant());
}

std::vector<float> BiasAsReals(const Graph& graph, const Node& layer) {
  const Value& bias = graph.values[layer.inputs[kBiasSlot]];
  std::vector<float> reals =
      data::RealValues({bias.type.dtype, bias.type.shape, bias.data.value().data()}, {});
  if (bias.type.dtype == DataType::kFloat32) return reals;
  const float step = graph.values[layer.inputs[0]].type.quantization.scale();
  const Quantization& weights = graph.values[layer.inputs[kWeightsSlot]].type.quantization;
  for (int64_t channel = 0; channel < std::ssize(reals); ++channel) {
    reals[channel] *= step * weights.scale(channel);
  }
  return reals;
}

// A file leaves out a ReLU whose work the rounding does.
ops::Activation ImpliedClamp(const TensorType& type) {
  const auto [lowest, highest] = IntegerBounds(type.dtype);
  if (type.quantization.zero_point() != lowest) return ops::Activation::kNone;
  const float step = type.quantization.scale();
  const bool ends_at_six = std::abs(static_cast<float>(highest - lowest) * step - 6) < step;
  return ends_at_six ? ops::Activation::kRelu6 : ops::Activation::kRelu;
}

}  // namespace

bool RoundsForReaders(const Graph& graph) {
  return std::ranges::any_of(graph.nodes, [&](const Node& node) {
    return IsIntegerProduct(graph, node) &&
           graph.values[node.outputs[0]].type.dtype == DataType::kFloat32;
  });
}

std::vector<bool> FindLayerOperands(const Graph& graph) {
  std::vector<bool> operands(graph.values.size(), true);
  for (const ValueId id : graph.outputs) operands[id] = false;
  for (size_t index = graph.nodes.size(); index-- > 0;) {
    const Node& node = graph.nodes[index];
    const bool hands_on = (OnlySelects(node) || OnlyCarries(node)) &&
                          std::ranges::all_of(node.outputs, [&](ValueId id) {
                            return operands[id] && IsScaled(graph.values[id].type);
                          });
    if (hands_on || SumsProducts(node) || node.op->reads_shapes_only) continue;
    for (const ValueId id : node.inputs) {
      if (id != kAbsent) operands[id] = false;
    }
  }
  return operands;
}

void SplitOffRoundings(Graph& graph) {
  const std::vector<bool> operands = FindLayerOperands(graph);
  std::vector<Node> nodes;
  for (Node& node : graph.nodes) {
    if (!CanGiveReals(graph, node) || !operands[node.outputs[0]]) {
      nodes.push_back(std::move(node));
      continue;
    }
    if (node.has_input(kBiasSlot)) {
      std::vector<float> bias = BiasAsReals(graph, node);
      const TensorType type{DataType::kFloat32, {std::ssize(bias)}};
      node.inputs[kBiasSlot] = graph.Add({"", type, SharedBytes(std::move(bias))});
    }
    const ValueId rounded = node.outputs[0];
    ops::Activation* clamp = FusedActivation(node);
    if (clamp != nullptr && *clamp == ops::Activation::kNone)
      *clamp = ImpliedClamp(graph.values[rounded].type);
    Value real = graph.values[rounded];
    real.type = {DataType::kFloat32, real.type.shape};
    node.outputs[0] = graph.Add(std::move(real));
    Node rounding = MakeNode(ops::kQuantize, NoAttributes{}, {node.outputs[0]}, {rounded});
    rounding.rounding = node.rounding;
    nodes.push_back(std::move(node));
    nodes.push_back(std::move(rounding));
  }
  graph.nodes = std::move(nodes);
}

}  // namespace octavo::report
