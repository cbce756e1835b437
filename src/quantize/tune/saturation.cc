#include "quantize/tune/saturation.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "graph/excerpt.h"
#include "ops/kinds.h"
#include "quantize/plan/plan.h"
#include "runtime/runner.h"

namespace octavo::quantize {
namespace {

constexpr size_t kLongestFunction = 8;
// Each end is approached from zero in so many points, of which 16 make a factor of two.
constexpr int64_t kPointsToAnEnd = 256;
constexpr float kPointsPerOctave = 16;
// Flat is within this share of a typical channel's largest result. The error has one sign, and may
// hit nearly all values, so it is far less than a step.
constexpr float kFlatShare = 1.0F / 2048;

// The nodes that compute something of one tensor alone, element by element.
struct Function {
  std::vector<int> nodes;
  // The results that others read. If they read the operand too, there are none.
  std::vector<ValueId> results;
};

class FunctionFinder {
 public:
  explicit FunctionFinder(const Graph& graph)
      : graph_(graph), readers_(graph.values.size()), is_output_(graph.values.size()) {
    for (int index = 0; index < std::ssize(graph.nodes); ++index) {
      if (OnlyMeasures(graph, graph.nodes[index])) continue;
      for (const ValueId id : Activations(graph, graph.nodes[index].inputs))
        readers_[id].push_back(index);
    }
    for (const ValueId id : graph.outputs) is_output_[id] = true;
  }

  Function Of(ValueId operand) const {
    Function function;
    std::set<ValueId> inside = {operand};
    std::set<int> waiting(readers_[operand].begin(), readers_[operand].end());
    while (!waiting.empty() && function.nodes.size() < kLongestFunction) {
      const int index = waiting.extract(waiting.begin()).value();
      const Node& node = graph_.nodes[index];
      if (!ReadsOnly(node, inside)) continue;
      function.nodes.push_back(index);
      inside.insert(node.outputs[0]);
      waiting.insert(readers_[node.outputs[0]].begin(), readers_[node.outputs[0]].end());
    }
    const auto is_outside = [&](int index) {
      return std::ranges::count(function.nodes, index) == 0;
    };
    for (const ValueId id : inside) {
      if (!is_output_[id] && std::ranges::none_of(readers_[id], is_outside)) continue;
      if (id == operand) return {};
      function.results.push_back(id);
    }
    return function;
  }

 private:
  bool ReadsOnly(const Node& node, const std::set<ValueId>& inside) const {
    return IsElementwise(node) && Reals(graph_, node.outputs).size() == 1 &&
           std::ranges::all_of(node.inputs, [&](ValueId id) {
             return id == kAbsent || inside.contains(id) ||
                    (graph_.values[id].is_constant() && graph_.values[id].type.shape.count() == 1);
           });
  }

  const Graph& graph_;
  std::vector<std::vector<int>> readers_;
  std::vector<bool> is_output_;
};

float TypicalMagnitude(const ChannelRanges& channels) {
  std::vector<float> magnitudes(channels.size());
  std::ranges::transform(channels, magnitudes.begin(), &Range::magnitude);
  std::ranges::sort(magnitudes);
  return magnitudes.empty() ? 0 : magnitudes[magnitudes.size() / 2];
}

Range SlopingPart(const Graph& graph, ValueId operand, const Function& function,
                  const std::vector<ChannelRanges>& extremes) {
  Graph alone = Excerpt(graph, function.nodes, {operand}, function.results);
  alone.values[alone.inputs[0]] = {.type = {DataType::kFloat32, {kPointsToAnEnd}}};
  Runner runner(std::move(alone), {.threads = 1});
  Range range = Whole(extremes[operand]);
  for (float* end : {&range.lowest, &range.highest}) {
    std::vector<float> points;
    while (std::ssize(points) < kPointsToAnEnd)
      points.push_back(*end * std::exp2(-static_cast<float>(points.size()) / kPointsPerOctave));
    const TensorView view{DataType::kFloat32, {kPointsToAnEnd}, points.data()};
    int64_t flat = kPointsToAnEnd;
    size_t slot = 0;
    for (const TensorView& result : runner.Run({&view, 1})) {
      const std::span<const float> values = result.values<float>();
      const float tolerance = kFlatShare * TypicalMagnitude(extremes[function.results[slot++]]);
      flat = std::min(flat, std::ranges::find_if(values, [&](float value) {
                              return !(std::abs(value - values[0]) <= tolerance);
                            }) - values.begin());
    }
    *end = points[std::max<int64_t>(flat - 1, 0)];
  }
  return range;
}

}  // namespace

void DropFlatEnds(const Graph& graph, std::vector<ChannelRanges>& extremes) {
  const FunctionFinder finder(graph);
  for (const Node& node : graph.nodes) {
    if (!SumsProducts(node) || !IsFinite(extremes[node.outputs[0]])) continue;
    const ValueId id = node.outputs[0];
    const Function function = finder.Of(id);
    const auto is_finite = [&](ValueId result) { return IsFinite(extremes[result]); };
    if (function.results.empty() || !std::ranges::all_of(function.results, is_finite)) continue;
    const Range sloping = SlopingPart(graph, id, function, extremes);
    for (Range& channel : extremes[id]) {
      channel = {std::max(channel.lowest, sloping.lowest),
                 std::min(channel.highest, sloping.highest)};
    }
  }
}

}  // namespace octavo::quantize
