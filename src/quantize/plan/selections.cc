#include "quantize/plan/selections.h"

#include <algorithm>
#include <set>

#include "base/error.h"
#include "ops/control/flow.h"
#include "ops/elementwise/conversion.h"
#include "ops/facts.h"
#include "ops/kinds.h"
#include "ops/op.h"
#include "quantize/measure/fidelity.h"
#include "quantize/targets/integer_form.h"

namespace octavo::quantize {
namespace {

// For each value, what rounding can change.
struct Sway {
  std::vector<bool> elements;
  std::vector<bool> size;
};

bool AnyIsSwayed(const std::vector<ValueId>& ids, const std::vector<bool>& swayed) {
  return std::ranges::any_of(ids, [&](ValueId id) { return id != kAbsent && swayed[id]; });
}

// Whether the node, or one in its bodies, lists what it finds among its operands' elements.
bool Selects(const Node& node) {
  if (node.bodies.empty()) return node.op->sizes_results;
  return std::ranges::any_of(
      node.bodies, [](const auto& body) { return std::ranges::any_of(body->nodes, Selects); });
}

bool IsSizedBySwayed(const Node& node, const Sway& sway) {
  const bool selects = Selects(node);
  for (size_t slot = 0; slot < node.inputs.size(); ++slot) {
    const bool decides = selects || HasOperand(node.op->planning_operands, slot);
    if (decides && node.has_input(slot) && sway.elements[node.inputs[slot]]) return true;
  }
  return AnyIsSwayed(node.inputs, sway.size);
}

std::vector<bool> SwayedResultsOfLoop(const Graph& graph, const Node& loop, const Sway& sway);

// `inputs` says which of the graph's inputs have swayed elements, if any has.
Sway FindSway(Graph graph, const std::vector<bool>& inputs = {}) {
  Sway sway{std::vector<bool>(graph.values.size()), std::vector<bool>(graph.values.size())};
  for (size_t index = 0; index < inputs.size(); ++index)
    sway.elements[graph.inputs[index]] = inputs[index];
  // What comes before the first product stays float, if there is one.
  const bool has_products = std::ranges::any_of(graph.nodes, SumsProducts);
  const auto rounds = [&](const Node& node, ValueId result) {
    return has_products ? SumsProducts(node) || !node.bodies.empty()
                        : HoldsReals(InfoOf(graph.values[result]));
  };
  Facts facts(graph);
  // A selection that is scattered back has one of these again.
  std::set<Size> steady_sizes;
  const auto note_steady = [&](ValueId id) {
    if (const Sizes* shape = facts.shape(id)) steady_sizes.insert(shape->begin(), shape->end());
  };
  const auto is_steady = [&](const Size& size) {
    return size.is_fixed() || steady_sizes.contains(size);
  };
  std::ranges::for_each(graph.inputs, note_steady);
  for (const Node& node : graph.nodes) {
    facts.Learn(node);
    const bool sized = IsSizedBySwayed(node, sway);
    const bool fed = !node.op->reads_shapes_only && AnyIsSwayed(node.inputs, sway.elements);
    const std::vector<bool> carried = node.op == &ops::kWhile && !sized
                                          ? SwayedResultsOfLoop(graph, node, sway)
                                          : std::vector<bool>();
    for (size_t index = 0; index < node.outputs.size(); ++index) {
      const ValueId id = node.outputs[index];
      const Sizes* shape = facts.shape(id);
      sway.elements[id] = carried.empty() ? sized || fed || rounds(node, id) : carried[index];
      sway.size[id] = sized && (shape == nullptr || !std::ranges::all_of(*shape, is_steady));
      if (!sway.size[id]) note_steady(id);
    }
  }
  return sway;
}

// A WHILE's counter gives the size of what it has stacked, and rounding leaves that alone if the
// loop only counts. Empty if rounding reaches the condition, or integers that start steady.
std::vector<bool> SwayedResultsOfLoop(const Graph& graph, const Node& loop, const Sway& sway) {
  std::vector<bool> swayed;
  swayed.reserve(loop.inputs.size());
  for (const ValueId id : loop.inputs)
    swayed.push_back(sway.elements[id] || HoldsReals(InfoOf(graph.values[id])));
  const Graph& condition = *loop.bodies[0];
  if (FindSway(condition, swayed).elements[condition.outputs[0]]) return {};
  const Graph& turn = *loop.bodies[1];
  const Sway after = FindSway(turn, swayed);
  for (size_t index = 0; index < swayed.size(); ++index) {
    if (!swayed[index] && after.elements[turn.outputs[index]]) return {};
  }
  return swayed;
}

// Gradients and ranges are of float32 tensors.
ValueId BeforeCastToOtherFloat(const Graph& graph, const std::vector<int>& producers, ValueId id) {
  if (producers[id] < 0 || !kOtherFloats.contains(graph.values[id].type.dtype)) return id;
  const Node& node = graph.nodes[producers[id]];
  return node.op == &ops::kCast && node.has_input(0) ? node.inputs[0] : id;
}

}  // namespace

std::vector<bool> FindSelectingNodes(const Graph& graph) {
  const Sway sway = FindSway(graph);
  std::vector<bool> selecting;
  selecting.reserve(graph.nodes.size());
  for (const Node& node : graph.nodes) {
    selecting.push_back(AnyIsSwayed(node.inputs, sway.size) ||
                        AnyIsSwayed(node.outputs, sway.size));
  }
  return selecting;
}

std::vector<ValueId> SteadyOutputs(const Graph& graph) {
  const Sway sway = FindSway(graph);
  std::vector<ValueId> outputs = graph.outputs;
  const std::vector<int> producers = FindProducers(graph);
  for (ValueId& id : outputs) id = BeforeCastToOtherFloat(graph, producers, id);
  if (std::erase_if(outputs, [&](ValueId id) { return sway.size[id]; }) == 0) return outputs;

  // A tensor of steady size may come from a selection too, as the largest coordinate does.
  std::vector<bool> selected = sway.size;
  for (const Node& node : graph.nodes) {
    if (!AnyIsSwayed(node.inputs, selected)) continue;
    for (const ValueId id : node.outputs) selected[id] = true;
  }
  std::vector<bool> needed(graph.values.size());
  for (const ValueId id : graph.outputs) needed[id] = sway.size[id];
  std::set<ValueId> sources;
  for (size_t index = graph.nodes.size(); index-- > 0;) {
    const Node& node = graph.nodes[index];
    if (!AnyIsSwayed(node.outputs, needed)) continue;
    for (const ValueId id : node.inputs) {
      if (id == kAbsent || !(node.op->reads_shapes_only ? sway.size : sway.elements)[id]) continue;
      if (selected[id] || !HoldsReals(InfoOf(graph.values[id]))) {
        needed[id] = true;
      } else {
        sources.insert(id);
      }
    }
  }
  for (const ValueId id : outputs) sources.erase(id);
  outputs.insert(outputs.end(), sources.begin(), sources.end());
  return outputs.empty() ? graph.outputs : outputs;
}

std::optional<std::string> DescribeStandIns(const Graph& whole, const Graph& measured) {
  std::string names;
  const std::vector<int> producers = FindProducers(whole);
  for (const ValueId id : whole.outputs) {
    if (std::ranges::count(measured.outputs, BeforeCastToOtherFloat(whole, producers, id)) > 0)
      continue;
    names += (names.empty() ? "" : ", ") + Quoted(whole.values[id].name);
  }
  if (names.empty()) return std::nullopt;
  return Format(
      "the size of {} depends on the data, so the figures are for the tensors that the model "
      "selects from",
      names);
}

}  // namespace octavo::quantize
