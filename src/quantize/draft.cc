#include "quantize/draft.h"

#include <algorithm>
#include <utility>

#include "graph/editor.h"
#include "ops/kinds.h"
#include "passes/fuse.h"
#include "quantize/rewrite.h"

namespace octavo::quantize {
namespace {

ValueId AddLike(Graph& graph, ValueId model, std::vector<float> values) {
  const Value& value = graph.values[model];
  return graph.Add(ConstantOf(value.type.shape, std::move(values), value.name));
}

// Storing saturates at the bounds of the type, which may be wider than a grid.
std::vector<float> ClampedWeights(const Graph& graph, const Node& node, const TunedLayer& layer) {
  std::vector<float> clamped;
  ForEachStretch(graph.values[node.inputs[kWeightsSlot]], ChannelAxis(node),
                 [&](size_t channel, std::span<const float> stretch) {
                   const Range range = RangeOf(layer.grids[channel % layer.grids.size()]);
                   for (const float weight :
                        std::span(layer.weights).subspan(clamped.size(), stretch.size())) {
                     clamped.push_back(std::clamp(weight, range.lowest, range.highest));
                   }
                 });
  return clamped;
}

// A layer that is raised from int4 or uint8 has no use for its tuning.
bool Suits(const TunedLayer& layer, const Plan& plan, size_t index) {
  if (layer.grids.empty() || !plan.is_integer(index)) return false;
  const Grid& grid = layer.grids[0];
  return (grid.first == 0) == (plan.types[index] == DataType::kUint8) &&
         (grid.last - grid.first < 16) == plan.four_bit[index];
}

}  // namespace

std::vector<Grid> GridsOf(const Encoding& weights) {
  const Quantization& stored = weights.quantization;
  const int32_t last = weights.dtype == DataType::kUint8 ? UINT8_MAX
                       : stored.four_bit                 ? 7
                                                         : INT8_MAX;
  const int32_t first = weights.dtype == DataType::kUint8 ? 0 : -last;
  std::vector<Grid> grids;
  grids.reserve(stored.scales.size());
  for (const float scale : stored.scales)
    grids.push_back({scale, stored.zero_point(), first, last});
  return grids;
}

EncodedDraft EncodeDraft(const Draft& draft, std::span<const ValueId> outputs) {
  Graph graph = draft.graph;
  if (!outputs.empty()) graph.outputs.assign(outputs.begin(), outputs.end());
  Plan plan = draft.plan;
  for (size_t index = 0; index < graph.nodes.size(); ++index) {
    const TunedLayer& layer = draft.layers[index];
    if (!Suits(layer, plan, index)) continue;
    Node& node = graph.nodes[index];
    ValueId& weights = node.inputs[kWeightsSlot];
    weights = AddLike(graph, weights, ClampedWeights(graph, node, layer));
    node.inputs[kBiasSlot] = AddLike(graph, node.inputs[kBiasSlot], layer.bias);
    plan.grids.resize(graph.values.size());
    plan.grids[weights] = layer.grids;
  }
  Parameters parameters = ChooseParameters(graph, plan, draft.ranges, draft.extremes);
  return {std::move(graph), std::move(parameters)};
}

EncodedDraft WithFloatIo(EncodedDraft encoded) {
  for (const ValueId id : encoded.graph.inputs) encoded.parameters.values[id] = {};
  std::ranges::fill(encoded.parameters.outputs, Encoding{});
  return encoded;
}

Graph IntegerGraph(const Draft& draft, std::span<const ValueId> outputs) {
  const EncodedDraft encoded = EncodeDraft(draft, outputs);
  return Rewrite(encoded.graph, encoded.parameters);
}

}  // namespace octavo::quantize
