#include "quantize/plan/plan.h"

#include <algorithm>
#include <utility>

#include "base/disjoint_sets.h"
#include "ops/kinds.h"
#include "quantize/plan/fragile.h"
#include "quantize/plan/selections.h"
#include "quantize/plan/states.h"
#include "quantize/targets/integer_form.h"

namespace octavo::quantize {
namespace {

// What a node does with real values.
enum class Role {
  kNone,      // It has none, or reads only their shapes.
  kFloat,     // It has no integer form.
  kComputes,  // It becomes integer.
  kSteep,     // It becomes integer only if its operand is integer already.
  kFollows,   // It only moves, selects or ranks values, and is integer if its neighbours are.
};

bool PrefersFloat(Role role) { return role == Role::kFloat || role == Role::kSteep; }

bool AllOf(const std::vector<ValueId>& ids, const std::vector<bool>& flags) {
  return std::ranges::all_of(ids, [&](ValueId id) -> bool { return flags[id]; });
}

// Such a table is stored in integers for its size alone, whatever reads its rows.
bool ReadsLargeTable(const Graph& graph, const Node& node) {
  constexpr int64_t kLargeTable = 1 << 18;
  if (!node.op->has(Trait::kLooksUp)) return false;
  return std::ranges::any_of(Reals(graph, node.inputs), [&](ValueId id) {
    return graph.values[id].is_constant() && graph.values[id].type.shape.count() >= kLargeTable;
  });
}

bool HasStorableWeights(const Graph& graph, const Node& node) {
  bool any = false;
  for (size_t slot = 0; slot < node.inputs.size() && node.op->storable_operands != 0; ++slot) {
    if (!node.has_input(slot) || !HasOperand(node.op->storable_operands, slot)) continue;
    const Value& weights = graph.values[node.inputs[slot]];
    if (!weights.is_constant() || weights.type.dtype != DataType::kFloat32) return false;
    any = true;
  }
  return any;
}

Role RoleOf(const Graph& graph, const Node& node, DataType integer_type) {
  const bool has_real_result = !Reals(graph, node.outputs).empty();
  if (OnlyMeasures(graph, node) || (!has_real_result && Reals(graph, node.inputs).empty())) {
    return Role::kNone;
  }
  if (integer_type == DataType::kFloat32) return Role::kFloat;
  if (node.op->has(Trait::kSteepNearZero)) return Role::kSteep;
  if (ReadsLargeTable(graph, node)) return Role::kComputes;
  return has_real_result && node.op->scales != ScaleRule::kShared ? Role::kComputes
                                                                  : Role::kFollows;
}

bool MayGiveReals(const Node& node, const Plan& plan) {
  return plan.between == Between::kRoundOnce && SumsProducts(node);
}

// Where each value ends up, looking through the nodes that follow.
struct Destinations {
  std::vector<bool> integer;
  std::vector<bool> real;
};

Destinations FindDestinations(const Graph& graph, const std::vector<Role>& roles,
                              bool integer_outputs) {
  Destinations found{std::vector<bool>(graph.values.size()),
                     std::vector<bool>(graph.values.size())};
  for (const ValueId id : graph.outputs) (integer_outputs ? found.integer : found.real)[id] = true;
  for (size_t index = graph.nodes.size(); index-- > 0;) {
    const Node& node = graph.nodes[index];
    const bool follows = roles[index] == Role::kFollows;
    const std::vector<ValueId> results = Reals(graph, node.outputs);
    const bool integer =
        roles[index] == Role::kComputes || (follows && AnyOf(results, found.integer));
    const bool real = PrefersFloat(roles[index]) || (follows && AnyOf(results, found.real));
    for (const ValueId id : Reals(graph, node.inputs)) {
      if (integer) found.integer[id] = true;
      if (real) found.real[id] = true;
    }
  }
  return found;
}

// A node that follows is integer where that adds no rounding: its results end only in integer
// layers, or its operands come from them. A join on the way to float alone stays float even then,
// since one scale for all its operands would lose digits for nothing.
void ChooseFollowers(const Graph& graph, const std::vector<Role>& roles, Plan& plan) {
  const bool integer_io = plan.io != DataType::kFloat32;
  const bool only_follows = std::ranges::all_of(
      roles, [](Role role) { return role == Role::kFollows || role == Role::kNone; });
  const Destinations ends = FindDestinations(graph, roles, integer_io || only_follows);

  std::vector<bool> from_integer(graph.values.size());
  for (const ValueId id : graph.inputs) from_integer[id] = integer_io;
  for (size_t index = 0; index < graph.nodes.size(); ++index) {
    const Node& node = graph.nodes[index];
    const std::vector<ValueId> results = Reals(graph, node.outputs);
    const std::vector<ValueId> operands = Activations(graph, node.inputs);
    const bool fed = !operands.empty() && AllOf(operands, from_integer);
    if (roles[index] == Role::kSteep && !fed) plan.types[index] = DataType::kFloat32;
    if (roles[index] == Role::kFollows) {
      const bool stays_integer =
          AnyOf(results, ends.integer)
              ? fed || !AnyOf(results, ends.real)
              : fed && operands.size() == 1 && plan.between == Between::kIntegers;
      if (!stays_integer) plan.types[index] = DataType::kFloat32;
    }
    for (const ValueId id : results) {
      from_integer[id] = plan.is_integer(index) && !(MayGiveReals(node, plan) && ends.real[id]);
    }
  }
}

// Where 8-bit and 16-bit layers mix, an integer node that follows keeps its operands' width, or
// else takes the widest of its readers'.
void MatchFollowerWidths(const Graph& graph, const std::vector<Role>& roles, Plan& plan) {
  std::vector<bool> read_wide(graph.values.size());
  std::vector<bool> written_wide(graph.values.size());
  std::vector<bool> written_narrow(graph.values.size());
  const auto mark_written = [&](const std::vector<ValueId>& ids, DataType type) {
    if (type == DataType::kFloat32) return;
    for (const ValueId id : ids)
      (type == DataType::kInt16 ? written_wide : written_narrow)[id] = true;
  };
  for (size_t index = graph.nodes.size(); index-- > 0;) {
    const Node& node = graph.nodes[index];
    const bool wide = roles[index] == Role::kFollows ? AnyOf(node.outputs, read_wide)
                                                     : plan.types[index] == DataType::kInt16;
    for (const ValueId id : Reals(graph, node.inputs)) read_wide[id] = read_wide[id] || wide;
  }
  mark_written(graph.inputs, plan.io);
  for (size_t index = 0; index < graph.nodes.size(); ++index) {
    const Node& node = graph.nodes[index];
    DataType& type = plan.types[index];
    if (roles[index] == Role::kFollows && plan.is_integer(index)) {
      const std::vector<ValueId> operands = Activations(graph, node.inputs);
      if (!operands.empty() && AllOf(operands, written_narrow)) {
        if (type == DataType::kInt16)
          type = IntegerType(*plan.target, graph, node, DataType::kInt8);
      } else if (AnyOf(operands, written_wide) || AnyOf(node.outputs, read_wide)) {
        type = IntegerType(*plan.target, graph, node, DataType::kInt16);
      }
    }
    if (!MayGiveReals(node, plan)) mark_written(node.outputs, type);
  }
}

// A product rounds its own results only if all its readers take just those integers.
void ChooseRealResults(const Graph& graph, Plan& plan) {
  std::vector<TypeSet> read_as(graph.values.size());
  for (const ValueId id : graph.outputs) read_as[id] = plan.io;
  plan.real_results.resize(graph.nodes.size());
  for (size_t index = graph.nodes.size(); index-- > 0;) {
    const Node& node = graph.nodes[index];
    plan.real_results[index] = plan.is_integer(index) && MayGiveReals(node, plan) &&
                               read_as[node.outputs[0]].bits != TypeSet(plan.types[index]).bits;
    if (OnlyMeasures(graph, node)) continue;
    for (const ValueId id : Reals(graph, node.inputs))
      read_as[id] = read_as[id] | plan.types[index];
  }
}

// A node that moves one operand passes its scale on. A join imposes its own scale on an operand
// only where nothing else reads that operand's group; otherwise it reads a rescaled copy. A state
// has one scale, so that its integers can be fed straight back.
void GroupScales(const Graph& graph, Plan& plan) {
  DisjointSets groups(graph.values.size());
  plan.rules.assign(graph.values.size(), ScaleRule::kCalibrated);

  const std::vector<int> readers = CountReaders(graph);
  std::vector<bool> pinned(graph.values.size());
  for (size_t id = 0; id < pinned.size(); ++id) pinned[id] = readers[id] > 1;

  for (size_t index = 0; index < graph.nodes.size(); ++index) {
    const Node& node = graph.nodes[index];
    const std::vector<ValueId> results = Reals(graph, node.outputs);
    if (!plan.is_integer(index) || results.empty()) continue;
    if (HasFixedScale(node.op->scales)) {
      plan.rules[results[0]] = node.op->scales;
      pinned[results[0]] = true;
    }
    if (node.op == &ops::kOntoGrid) pinned[results[0]] = true;
    if (node.op->scales != ScaleRule::kShared) continue;

    const bool is_join = Reals(graph, node.inputs).size() > 1;
    std::vector<ValueId> members = Activations(graph, node.inputs);
    std::erase_if(members, [&](ValueId id) { return is_join && pinned[groups.Root(id)]; });
    members.insert(members.end(), results.begin(), results.end());
    const size_t group = groups.Root(members[0]);
    for (const ValueId id : members) {
      pinned[group] = pinned[group] || pinned[groups.Root(id)] || results.size() > 1;
      groups.Join(id, group);
    }
  }
  if (plan.io != DataType::kFloat32 && !plan.is_early) {
    for (const auto& [input, output] : FindStates(graph)) groups.Join(input, output);
  }
  for (size_t id = 0; id < pinned.size(); ++id) plan.groups.push_back(groups.Root(id));
}

// The real values among `first`, then those that are stored as integers, each once.
std::vector<ValueId> ListIntegerValues(const Graph& graph, const Plan& plan,
                                       const std::vector<ValueId>& first) {
  std::vector<ValueId> observed;
  std::vector<bool> listed(graph.values.size());
  const auto observe = [&](const std::vector<ValueId>& ids) {
    for (const ValueId id : Reals(graph, ids)) {
      if (!listed[id]) observed.push_back(id);
      listed[id] = true;
    }
  };
  observe(first);
  for (size_t index = 0; index < graph.nodes.size(); ++index) {
    if (!plan.is_integer(index)) continue;
    observe(Activations(graph, graph.nodes[index].inputs));
    if (plan.writes_integers(index)) observe(graph.nodes[index].outputs);
  }
  if (plan.io != DataType::kFloat32) observe(graph.outputs);
  return observed;
}

}  // namespace

Plan MakePlan(const Graph& graph, const Recipe& recipe) {
  return MakePlan(graph, ChoosePrecisions(graph, recipe), recipe);
}

Plan MakePlan(const Graph& graph, std::vector<NodePrecision> precisions, const Recipe& recipe) {
  const DataType activations = ToDataType(recipe.activations);
  return Replanned(graph,
                   {.per_channel = !recipe.per_tensor,
                    .io = recipe.io == IoType::kInteger ? activations : DataType::kFloat32,
                    .target = &DescriptionOf(recipe.target),
                    .activations = activations,
                    .between = recipe.between,
                    .bounds_pairs = recipe.bounds_pairs,
                    .is_early = recipe.is_early},
                   std::move(precisions));
}

Plan Replanned(const Graph& graph, const Plan& earlier, std::vector<NodePrecision> precisions) {
  Plan plan{.precisions = std::move(precisions),
            .per_channel = earlier.per_channel,
            .io = earlier.io,
            .target = earlier.target,
            .activations = earlier.activations,
            .between = earlier.between,
            .bounds_pairs = earlier.bounds_pairs,
            .is_early = earlier.is_early};
  const TargetDescription& target = *plan.target;
  std::vector<Role> roles;
  const std::vector<bool> fragile = FindFragileNodes(graph);
  const std::vector<bool> selecting = FindSelectingNodes(graph);
  for (size_t index = 0; index < graph.nodes.size(); ++index) {
    const Node& node = graph.nodes[index];
    auto [wanted, four_bit] = plan.precisions[index];
    if (fragile[index] || selecting[index]) wanted = DataType::kFloat32;
    if (wanted == DataType::kFloat32 && !target.allows_float) wanted = plan.activations;
    const DataType type = IntegerType(target, graph, node, wanted);
    const Role role = RoleOf(graph, node, type);
    plan.types.push_back(role == Role::kNone ? DataType::kFloat32 : type);
    plan.four_bit.push_back(four_bit && type != DataType::kFloat32 &&
                            target.takes_int4(node, type, plan.per_channel));
    plan.stored_weights.push_back(wanted != DataType::kFloat32 && target.id == Target::kDefault &&
                                  HasStorableWeights(graph, node));
    roles.push_back(role);
  }
  if (target.allows_float) ChooseFollowers(graph, roles, plan);
  MatchFollowerWidths(graph, roles, plan);
  ChooseRealResults(graph, plan);
  GroupScales(graph, plan);
  plan.grids.resize(graph.values.size());
  for (size_t index = 0; index < graph.nodes.size(); ++index) {
    const bool converts = graph.nodes[index].op->has(Trait::kConverts);
    const bool expected = plan.precisions[index].activations == DataType::kFloat32 ||
                          !graph.nodes[index].bodies.empty() || plan.stored_weights[index] ||
                          (selecting[index] && !SumsProducts(graph.nodes[index]));
    if (PrefersFloat(roles[index]) && !plan.is_integer(index) && !converts && !expected) {
      plan.float_layers.push_back(index);
    }
  }
  return plan;
}

std::vector<ValueId> Reals(const Graph& graph, const std::vector<ValueId>& ids) {
  std::vector<ValueId> reals = ids;
  std::erase_if(reals, [&](ValueId id) {
    return id == kAbsent || graph.values[id].type.dtype != DataType::kFloat32;
  });
  return reals;
}

std::vector<ValueId> Activations(const Graph& graph, const std::vector<ValueId>& ids) {
  std::vector<ValueId> activations = Reals(graph, ids);
  std::erase_if(activations, [&](ValueId id) { return graph.values[id].is_constant(); });
  return activations;
}

bool AnyOf(const std::vector<ValueId>& ids, const std::vector<bool>& flags) {
  return std::ranges::any_of(ids, [&](ValueId id) -> bool { return flags[id]; });
}

bool OnlyMeasures(const Graph& graph, const Node& node) {
  return node.op->reads_shapes_only && Reals(graph, node.outputs).empty();
}

bool SetsPrecision(const Graph& graph, const Node& node) {
  const bool follows =
      node.op->scales == ScaleRule::kShared && !Activations(graph, node.inputs).empty();
  return !follows && !Activations(graph, node.outputs).empty();
}

std::vector<int> CountValueReaders(const Graph& graph) {
  std::vector<int> readers = CountReaders(graph);
  for (const Node& node : graph.nodes) {
    if (!OnlyMeasures(graph, node)) continue;
    for (const ValueId id : Reals(graph, node.inputs)) --readers[id];
  }
  return readers;
}

std::vector<ValueId> ObservedValues(const Graph& graph, const Plan& plan) {
  // Inputs are always checked for NaN, and come first so that they are blamed first.
  return ListIntegerValues(graph, plan, graph.inputs);
}

std::vector<ValueId> RequiredValues(const Graph& graph, const Plan& plan) {
  std::vector<bool> required(graph.values.size(), !plan.target->allows_float);
  for (const ValueId id : graph.inputs) required[id] = true;
  for (const ValueId id : graph.outputs) required[id] = true;
  for (const Node& node : graph.nodes) {
    if (SumsProducts(node)) required[node.inputs[0]] = required[node.outputs[0]] = true;
  }
  std::vector<ValueId> values = ObservedValues(graph, plan);
  std::erase_if(values, [&](ValueId id) { return !required[id]; });
  return values;
}

std::vector<ValueId> ValuesWithoutRange(const Graph& graph, const Plan& plan) {
  std::vector<ValueId> values = ListIntegerValues(
      graph, plan, plan.io == DataType::kFloat32 ? std::vector<ValueId>() : graph.inputs);
  std::erase_if(values, [&](ValueId id) {
    return HasFixedScale(plan.rules[plan.groups[id]]) || !plan.grids[plan.groups[id]].empty();
  });
  return values;
}

}  // namespace octavo::quantize
