#include "graph/editor.h"

#include <algorithm>
#include <iterator>

#include "base/error.h"

namespace octavo {

void SetInput(Node& node, size_t slot, ValueId id) {
  node.inputs.resize(std::max(node.inputs.size(), slot + 1), kAbsent);
  node.inputs[slot] = id;
}

void Renumber(Graph& graph, const std::map<ValueId, ValueId>& ids) {
  for (Node& node : graph.nodes) {
    for (std::vector<ValueId>* list : {&node.inputs, &node.outputs}) {
      for (ValueId& id : *list) id = ids.contains(id) ? ids.at(id) : id;
    }
  }
}

bool Editor::HasConstantOperands(const Node& node) const {
  return std::ranges::all_of(node.inputs,
                             [&](ValueId id) { return id == kAbsent || value(id).is_constant(); });
}

ValueId Editor::Add(Value value) {
  if (std::ssize(graph_.values) >= most_values_) {
    Fail("the graph has more tensors than the limit of {}", most_values_);
  }
  return graph_.Add(std::move(value));
}

ValueId Editor::AddLike(ValueId like, std::string name, const std::optional<TensorType>& as) {
  Value added = value(like);
  added.name = std::move(name);
  added.data.reset();
  added.is_state = false;
  added.first_state.reset();
  if (as) added.type = {as->dtype, added.type.shape, as->quantization};
  return Add(std::move(added));
}

void Editor::Append(Node node) {
  Node& placed = waiting_.emplace_back(std::move(node));
  for (const ValueId id : placed.outputs) producers_[id] = &placed;
}

void Editor::Emit(Node node) {
  node.name = origin_.name;
  node.file_index = origin_.file_index;
  node.rounding = origin_.rounding.value_or(node.rounding);
  if (origin_.op_name) node.op_name = *origin_.op_name;
  Append(std::move(node));
}

ValueId Editor::Emit(Node node, Value result) {
  const ValueId id = Add(std::move(result));
  node.outputs = {id};
  Emit(std::move(node));
  return Resolve(id);
}

Node* Editor::Producer(ValueId id) const {
  const auto found = producers_.find(id);
  return found == producers_.end() ? nullptr : found->second;
}

void Editor::Redirect(ValueId from, ValueId to) {
  Node* node = Producer(from);
  std::ranges::replace(node->outputs, from, to);
  producers_.erase(from);
  producers_[to] = node;
}

void Editor::Commit() {
  std::ranges::move(waiting_, std::back_inserter(graph_.nodes));
  Discard();
}

void Editor::Discard() {
  waiting_.clear();
  producers_.clear();
}

void Editor::Rebuild(FunctionRef<bool(Node&)> rule) {
  std::vector<Node> nodes = std::exchange(graph_.nodes, {});
  for (position_ = 0; position_ < nodes.size(); ++position_) {
    Node& node = nodes[position_];
    for (ValueId& id : node.inputs) id = Resolve(id);
    if (!rule(node)) Append(std::move(node));
  }
  Commit();
}

bool Editor::Replace(ValueId result, ValueId with) {
  replacements_[result] = with;
  return true;
}

ValueId Editor::Resolve(ValueId id) {
  const auto found = replacements_.find(id);
  return found == replacements_.end() ? id : found->second;
}

}  // namespace octavo
