#include "quantize/plan/learned.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <utility>

#include "base/error.h"
#include "graph/editor.h"
#include "ops/elementwise/binary.h"
#include "ops/elementwise/conversion.h"
#include "ops/kinds.h"
#include "ops/movement/reshape.h"
#include "ops/movement/transpose.h"
#include "ops/ranges/fake_quant.h"
#include "passes/fuse.h"
#include "quantize/plan/encoding.h"
#include "quantize/targets/integer_form.h"

namespace octavo::quantize {
namespace {

// One grid, or one for each channel.
using Grids = std::vector<Grid>;

Grid Covering(const Range& range) {
  const Quantization stored =
      Cover(range, CoveringScale(range, DataType::kUint8), DataType::kUint8).quantization;
  return {stored.scale(), stored.zero_point()};
}

bool Holds(const Range& outer, const Range& inner) {
  return outer.lowest <= inner.lowest && outer.highest >= inner.highest;
}

// One of the two if it holds the other, so that its tensor needs no rescaling.
Grid Union(const Grid& a, const Grid& b) {
  Range range = RangeOf(a);
  range.Include(RangeOf(b));
  return Holds(RangeOf(a), range) ? a : Holds(RangeOf(b), range) ? b : Covering(range);
}

Grids ReadGrids(const Graph& graph, const Node& node) {
  ops::FakeQuantGrid given;
  if (node.op == &ops::kFakeQuant) {
    const auto& tflite = node.get<ops::FakeQuant>();
    given = {tflite.bits, tflite.narrow_range, tflite.lowest, tflite.highest};
  } else {
    given = node.get<ops::FakeQuantGrid>();
  }
  const auto limits = [&](size_t slot, const float& attribute) -> std::span<const float> {
    if (node.op == &ops::kFakeQuant || node.op == &ops::kFakeQuantWithMinMaxArgs) {
      return {&attribute, 1};
    }
    const Value& limit = graph.values[node.inputs[slot]];
    if (!limit.is_constant()) {
      Fail("its range depends on the input. Freeze the evaluation graph, not the training graph");
    }
    return limit.values<float>();
  };
  const std::span<const float> lowest = limits(1, given.min);
  const std::span<const float> highest = limits(2, given.max);
  Grids grids;
  for (size_t channel = 0; channel < lowest.size(); ++channel) {
    const NudgedGrid nudged =
        ops::Nudge(lowest[channel], highest[channel], given.bits, given.narrow_range);
    grids.push_back(
        {nudged.scale, nudged.zero_point, given.narrow_range ? 1 : 0, (1 << given.bits) - 1});
  }
  return grids;
}

Grid ActivationGrid(const Graph& graph, const Node& node, std::vector<std::string>& warnings) {
  const Grids grids = ReadGrids(graph, node);
  Range range;
  for (const Grid& grid : grids) range.Include(RangeOf(grid));
  if (range.magnitude() == 0) Fail("its range is empty, as if the graph had not been trained");
  if (grids.size() == 1 && grids[0].last <= UINT8_MAX) return grids[0];
  warnings.push_back(Describe(graph, node) +
                     " has more than 8 bits or a range for each channel, and gets one 8-bit scale");
  return Covering(range);
}

// An integer type saturates at the top of a grid with fewer than 256 values. The bottom needs a
// clamp, unless it is zero and the node before has a ReLU.
void MarkActivations(Graph& graph, std::vector<std::string>& warnings) {
  std::vector<bool> rectified(graph.values.size());
  Editor editor(graph);
  editor.Rebuild([&](Node& node) {
    if (const ops::Activation* fused = FusedActivation(node)) {
      rectified[node.outputs[0]] = ops::RealBounds(*fused).lowest == 0;
    }
    if (IsFakeQuant(node)) {
      const Grid grid = InContext([&] { return Describe(graph, node); },
                                  [&] { return ActivationGrid(graph, node, warnings); });
      ValueId operand = node.inputs[0];
      if (grid.last - grid.first < UINT8_MAX && !(grid.zero == grid.first && rectified[operand])) {
        Value clamped = graph.values[node.outputs[0]];
        const ValueId lowest =
            editor.Constant<float>({}, {grid.lowest()}, clamped.name + "/lowest");
        clamped.name += "/clamped";
        operand = editor.Emit(MakeNode(ops::kMaximum, NoAttributes{}, {operand, lowest}), clamped);
      }
      node = MakeNode(ops::kOntoGrid, grid, {operand}, node.outputs);
    }
    return false;
  });
}

// For each value, the grids that a constant was rounded to before it was rearranged and folded.
std::vector<Grids> FindConstantGrids(const Graph& graph, const Graph& original) {
  std::vector<Grids> grids(graph.values.size());
  for (const Node& node : original.nodes) {
    if (node.outputs.empty() || !graph.values[node.outputs[0]].is_constant()) continue;
    if (IsFakeQuant(node)) grids[node.outputs[0]] = ReadGrids(graph, node);
    if (node.op == &ops::kTranspose || node.op == &ops::kReshape) {
      grids[node.outputs[0]] = grids[node.inputs[0]];
    }
  }
  return grids;
}

// Grids for each channel may run along another axis than the layer's channels do.
bool LiesOn(const Value& weights, int axis, const Grids& grids) {
  if (grids.size() != 1 && std::ssize(grids) != weights.type.shape[axis]) return false;
  bool lies_on = true;
  ForEachStretch(weights, axis, [&](int64_t channel, std::span<const float> values) {
    const Grid& grid = grids[channel % grids.size()];
    const Range range = RangeOf(grid);
    lies_on =
        lies_on && std::ranges::all_of(values, [&](float value) {
          return value == 0 || (value >= range.lowest - grid.scale / 4 &&
                                value <= range.highest + grid.scale / 4 &&
                                std::abs(std::remainder(value, grid.scale)) <= grid.scale / 100);
        });
  });
  return lies_on;
}

// int8 weights have no zero point, and uint8 weights only one scale.
std::optional<DataType> TypeThatHolds(const Grids& grids) {
  const bool symmetric = std::ranges::all_of(grids, [](const Grid& grid) {
    return std::max(grid.zero - grid.first, grid.last - grid.zero) <= INT8_MAX;
  });
  if (symmetric) return DataType::kInt8;
  if (grids.size() == 1 && grids[0].last <= UINT8_MAX) return DataType::kUint8;
  return std::nullopt;
}

// The weights' grids that a layer can keep, and whether any of those needs uint8.
struct WeightGrids {
  std::vector<Grids> by_value;
  bool need_uint8 = false;
};

WeightGrids FindWeightGrids(const Graph& graph, const Graph& original,
                            std::vector<std::string>& warnings) {
  const std::vector<Grids> found = FindConstantGrids(graph, original);
  WeightGrids kept{std::vector<Grids>(graph.values.size())};
  for (const Node& node : graph.nodes) {
    if (!HasFloatWeights(graph, node)) continue;
    const ValueId id = node.inputs[kWeightsSlot];
    if (found[id].empty()) continue;
    const std::optional<DataType> type = TypeThatHolds(found[id]);
    if (type && LiesOn(graph.values[id], ChannelAxis(node), found[id])) {
      kept.by_value[id] = found[id];
      kept.need_uint8 = kept.need_uint8 || type == DataType::kUint8;
    } else {
      warnings.push_back(Describe(graph, node) +
                         " has learned weight ranges that no 8-bit layer holds, and gets new ones");
    }
  }
  return kept;
}

// A tensor that is only rounded to one grid may as well be computed on it. That holds through nodes
// that move or select values, but an average would change if its operand were clipped.
void SpreadGridsBackwards(const Graph& graph, Plan& plan) {
  std::vector<Grids> wanted(graph.values.size());
  std::vector<bool> read_otherwise(graph.values.size());
  for (const ValueId id : graph.outputs) read_otherwise[plan.groups[id]] = true;
  for (size_t index = 0; index < graph.nodes.size(); ++index) {
    const Node& node = graph.nodes[index];
    for (const ValueId id : Activations(graph, node.inputs)) {
      const ValueId group = plan.groups[id];
      if (node.op == &ops::kOntoGrid) {
        const Grids grid = {node.get<Grid>()};
        if (!wanted[group].empty() && wanted[group] != grid) read_otherwise[group] = true;
        wanted[group] = grid;
      } else if (!OnlyMeasures(graph, node) &&
                 (node.op->has(Trait::kAverages) || plan.groups[node.outputs[0]] != group)) {
        read_otherwise[group] = true;
      }
    }
  }
  for (size_t group = 0; group < wanted.size(); ++group) {
    if (plan.grids[group].empty() && !read_otherwise[group] && !HasFixedScale(plan.rules[group])) {
      plan.grids[group] = wanted[group];
    }
  }
}

// A grid that holds a node's results, if they cannot leave the range of its operands.
std::optional<Grid> GridOfResults(const Graph& graph, const Node& node,
                                  const std::vector<std::optional<Grid>>& known) {
  if (node.op->scales != ScaleRule::kShared && !node.op->has(Trait::kAverages) &&
      LoneActivation(node) != ops::Activation::kRelu &&
      LoneActivation(node) != ops::Activation::kRelu6) {
    return std::nullopt;
  }
  std::optional<Grid> result;
  for (const ValueId id : Reals(graph, node.inputs)) {
    const Value& value = graph.values[id];
    const std::optional<Grid> grid =
        value.is_constant() ? Covering(ConstantRange(value, value.values<float>())) : known[id];
    if (!grid) return std::nullopt;
    result = Union(result.value_or(*grid), *grid);
  }
  return result;
}

// Training leaves joins and means without a range, since their operands' ranges hold them.
void SpreadGridsForwards(const Graph& graph, Plan& plan) {
  std::vector<std::optional<Grid>> known(graph.values.size());
  for (size_t id = 0; id < known.size(); ++id) {
    if (const Grids& grids = plan.grids[plan.groups[id]]; !grids.empty()) known[id] = grids[0];
  }
  for (const Node& node : graph.nodes) {
    for (const ValueId id : Reals(graph, node.outputs)) {
      if (!known[id]) known[id] = GridOfResults(graph, node, known);
    }
  }
  const std::vector<ValueId> open = ValuesWithoutRange(graph, plan);
  std::vector<bool> needs_samples(graph.values.size());
  for (const ValueId id : open) {
    if (!known[id]) needs_samples[plan.groups[id]] = true;
  }
  for (const ValueId id : open) {
    if (needs_samples[plan.groups[id]]) continue;
    Grids& grids = plan.grids[plan.groups[id]];
    grids = {grids.empty() ? *known[id] : Union(grids[0], *known[id])};
  }
}

}  // namespace

Plan MakeLearnedPlan(Graph& graph, const Graph& original, IoType io, Target target,
                     std::vector<std::string>& warnings) {
  MarkActivations(graph, warnings);
  WeightGrids weights = FindWeightGrids(graph, original, warnings);
  const ActivationType type = weights.need_uint8 ? ActivationType::kUint8 : ActivationType::kInt8;
  Plan plan = MakePlan(graph, std::vector(graph.nodes.size(), NodePrecision{ToDataType(type)}),
                       Recipe({.activations = type, .io = io, .target = target}).ForIntegers());
  plan.grids = std::move(weights.by_value);
  for (size_t index = 0; index < graph.nodes.size(); ++index) {
    const Node& node = graph.nodes[index];
    if (node.op == &ops::kOntoGrid) plan.grids[plan.groups[node.outputs[0]]] = {node.get<Grid>()};
    // Only int8 layers have a scale for each channel.
    if (plan.is_integer(index) && node.op->scales == ScaleRule::kWeighted &&
        plan.grids[node.inputs[kWeightsSlot]].size() != 1) {
      plan.types[index] = DataType::kInt8;
    }
  }
  SpreadGridsBackwards(graph, plan);
  SpreadGridsForwards(graph, plan);
  return plan;
}

void ResolveGrids(Graph& graph) {
  for (Node& node : graph.nodes) {
    if (node.op != &ops::kOntoGrid) continue;
    node = MakeNode(ops::kQuantize, NoAttributes{}, node.inputs, node.outputs);
  }
  FuseCopies(graph);
}

}  // namespace octavo::quantize
