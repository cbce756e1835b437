#pragma once

#include <cstddef>
#include <vector>

#include "graph/graph.h"
#include "octavo/quantize.h"
#include "ops/op.h"
#include "quantize/plan/grid.h"
#include "quantize/plan/precision.h"
#include "quantize/targets/target.h"

namespace octavo::quantize {

// Which nodes become integer and which tensors share a scale. It follows from the graph and the
// options alone, before any range is known.
struct Plan {
  // For each node, what was asked for.
  std::vector<NodePrecision> precisions;
  // For each node, the type that it computes in: float32 if it stays as it is.
  std::vector<DataType> types;
  // For each node, whether it has int4 weights.
  std::vector<bool> four_bit;
  // For each node, whether it stays float but has int8 for its OpDef::storable_operands.
  std::vector<bool> stored_weights;
  // For each node, whether it is an integer product that gives real results.
  std::vector<bool> real_results;
  // Whether int8 and int4 weights have a scale for each output channel.
  bool per_channel = true;
  // The type of the graph's real inputs and outputs.
  DataType io = DataType::kFloat32;
  // For each value, the one that stands for all that share its scale.
  std::vector<ValueId> groups;
  // For each value that stands for a group: kCalibrated, or the rule that fixes its scale.
  std::vector<ScaleRule> rules;
  // What training learned, if anything: a grid for each value that stands for a group, and for
  // weights one, or one for each channel.
  std::vector<std::vector<Grid>> grids;
  // The nodes that stay in float because they have no usable integer form, or follow a selection.
  std::vector<size_t> float_layers;
  const TargetDescription* target = &DescriptionOf(Target::kDefault);
  // As in Recipe.
  DataType activations = DataType::kInt8;
  Between between = Between::kIntegers;
  bool bounds_pairs = false;
  bool is_early = false;

  bool is_integer(size_t node) const { return types[node] != DataType::kFloat32; }
  bool writes_integers(size_t node) const { return is_integer(node) && !real_results[node]; }
};

// For a graph from Prepare, with the precisions of ChoosePrecisions.
Plan MakePlan(const Graph& graph, const Recipe& recipe);
// The same with a precision for each node. One that only moves values takes its neighbours' type,
// unless it is asked to stay float.
Plan MakePlan(const Graph& graph, std::vector<NodePrecision> precisions, const Recipe& recipe);

// The same for the recipe that another plan was made with.
Plan Replanned(const Graph& graph, const Plan& earlier, std::vector<NodePrecision> precisions);

// Those of `ids` that are float32.
std::vector<ValueId> Reals(const Graph& graph, const std::vector<ValueId>& ids);
// Those that are float32 and not constant.
std::vector<ValueId> Activations(const Graph& graph, const std::vector<ValueId>& ids);
// Whether the flag of any of `ids` is set.
bool AnyOf(const std::vector<ValueId>& ids, const std::vector<bool>& flags);

// Whether a node gives the same result however its operands are stored, as SHAPE does.
bool OnlyMeasures(const Graph& graph, const Node& node);

// Whether the node has a precision of its own, and does not take that of its neighbours.
bool SetsPrecision(const Graph& graph, const Node& node);

// CountReaders, without such nodes.
std::vector<int> CountValueReaders(const Graph& graph);

// The values whose ranges the plan needs, in the order in which they are computed.
std::vector<ValueId> ObservedValues(const Graph& graph, const Plan& plan);
// Those that must be finite. Any other stays in float if it is not.
std::vector<ValueId> RequiredValues(const Graph& graph, const Plan& plan);
// Those that are stored as integers, at a scale that is neither fixed nor learned.
std::vector<ValueId> ValuesWithoutRange(const Graph& graph, const Plan& plan);

}  // namespace octavo::quantize
