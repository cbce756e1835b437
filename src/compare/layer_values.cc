#include "compare/layer_values.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <optional>
#include <utility>

#include "compare/gain_flow.h"
#include "data/values.h"
#include "ops/evaluate.h"
#include "ops/kinds.h"

namespace octavo::report {
namespace {

constexpr int kHistogramBins = 64;
// A result is shown unless an operand clips this much more of its values.
constexpr double kTellingClipping = 0.01;

using RealsOfSample = FunctionRef<std::vector<float>(size_t sample)>;

void CountValues(size_t samples, RealsOfSample reals_of, const TensorInfo& stored,
                 LayerComparison& layer) {
  const auto for_each_value = [&](const auto& visit) {
    for (size_t sample = 0; sample < samples; ++sample) {
      for (const float value : reals_of(sample)) {
        if (std::isfinite(value)) visit(value);
      }
    }
  };
  Interval seen{INFINITY, -INFINITY};
  for_each_value([&](double value) {
    seen = {std::min(seen.lowest, value), std::max(seen.highest, value)};
  });
  if (seen.lowest > seen.highest) return;
  layer.values = seen;

  Interval unclipped = seen;
  if (stored.scale != 0) {
    const Bounds<int32_t> bounds = IntegerBounds(stored.dtype);
    layer.range = {DequantizeValue(bounds.lowest, stored.scale, stored.zero_point),
                   DequantizeValue(bounds.highest, stored.scale, stored.zero_point)};
    // A softmax's 1 is a whole step past its range, by design.
    unclipped = {layer.range->lowest - stored.scale, layer.range->highest + stored.scale};
  }
  const double width = seen.highest - seen.lowest;
  const double bins_per_unit = width > 0 ? kHistogramBins / width : 0;
  layer.histogram.resize(kHistogramBins);
  int64_t count = 0;
  int64_t clipped = 0;
  for_each_value([&](double value) {
    const auto bin = static_cast<int>((value - seen.lowest) * bins_per_unit);
    ++layer.histogram[std::min(bin, kHistogramBins - 1)];
    ++count;
    if (value < unclipped.lowest || value > unclipped.highest) ++clipped;
  });
  layer.clipped = static_cast<double>(clipped) / count;
}

// `id` has the values, and `stored` the range.
void DescribeTensor(const quantize::Trace& trace, const quantize::MatchedGraph& matched, ValueId id,
                    ValueId stored, LayerComparison& layer) {
  const Graph& graph = matched.graph;
  const auto count = [&](RealsOfSample reals_of) {
    CountValues(trace.samples(), reals_of, InfoOf(graph.values[stored]), layer);
  };
  const auto has_gains = [&](ValueId value) { return !matched.counterparts[value].gains.empty(); };
  if (matched.is_matched(id)) {
    const quantize::Counterpart& twin = matched.counterparts[id];
    const TensorInfo info = InfoOf(trace.graph().values[twin.id]);
    count([&](size_t sample) { return twin.Expected(trace.At(sample, twin.id), info); });
    layer.rescaled = layer.rescaled || has_gains(id);
    return;
  }
  const quantize::Segment segment = matched.LayerOf(id);
  quantize::Subgraph part(graph, segment.nodes, {id}, trace.options());
  count([&](size_t sample) {
    const std::map<ValueId, Tensor> sources = matched.FetchAll(trace, sample, part.inputs());
    const auto results = part.Run([&](ValueId source) { return sources.at(source).view(); });
    return data::RealValues(results[0], InfoOf(graph.values[id]));
  });
  layer.rescaled = layer.rescaled || std::ranges::any_of(segment.sources, has_gains) ||
                   std::ranges::any_of(segment.nodes, [&](int index) {
                     return IsChannelFactor(graph, graph.nodes[index]);
                   });
}

struct RoundedOperand {
  ValueId values;
  ValueId stored;
};

// Nothing if the operand is float, or an earlier layer answers for its rounding.
std::optional<RoundedOperand> FindRounding(const quantize::MatchedGraph& matched, ValueId id) {
  const Graph& graph = matched.graph;
  if (id == kAbsent || !IsScaled(graph.values[id].type)) return std::nullopt;
  while (!matched.is_matched(id)) {
    if (matched.producers[id] < 0) return std::nullopt;
    const Node& node = graph.nodes[matched.producers[id]];
    if (!OnlyCarries(node)) return std::nullopt;
    const ValueId operand = node.inputs[DataSlot(node)];
    if (!IsScaled(graph.values[operand].type)) return RoundedOperand{operand, id};
    id = operand;
  }
  if (matched.rounded_by_writer[id]) return std::nullopt;
  return RoundedOperand{id, id};
}

}  // namespace

void DescribeValues(const quantize::Trace& trace, const quantize::MatchedGraph& matched,
                    ValueId result, const Node* main, LayerComparison& layer) {
  const LayerComparison blank = layer;
  std::optional<LayerComparison> best;
  const auto consider = [&](ValueId id, ValueId stored) {
    LayerComparison described = blank;
    described.shows_operand = id != result;
    DescribeTensor(trace, matched, id, stored, described);
    if (!best || described.clipped > best->clipped + kTellingClipping) best = std::move(described);
  };
  if (IsScaled(matched.graph.values[result].type)) consider(result, result);
  for (size_t slot = 0; main != nullptr && slot < main->inputs.size(); ++slot) {
    if (const auto rounding = FindRounding(matched, main->inputs[slot]))
      consider(rounding->values, rounding->stored);
  }
  if (!best) consider(result, result);
  layer = std::move(best).value();
}

}  // namespace octavo::report
