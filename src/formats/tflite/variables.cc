#include "formats/tflite/variables.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "base/error.h"
#include "formats/tflite/storage_operators.h"
#include "formats/tflite/subgraphs.h"
#include "graph/validate.h"
#include "ops/control/flow.h"
#include "ops/control/variable.h"
#include "ops/movement/strided_copy.h"
#include "ops/unsupported.h"
#include "passes/specialize.h"

namespace octavo::tflite {
namespace {

bool UsesVariable(const Node& node) {
  return node.op == &ops::kReadVariable || node.op == &ops::kAssignVariable;
}

bool IsHandle(const Node& node) { return node.op == &kVariableHandle; }

using Handles = std::map<ValueId, VariableName>;

Handles FindHandles(const Graph& graph) {
  Handles handles;
  for (const Node& node : graph.nodes) {
    if (IsHandle(node) && node.outputs.size() == 1)
      handles[node.outputs[0]] = node.get<VariableName>();
  }
  return handles;
}

// What a node reads from a variable or writes to it. kAbsent if it is flawed.
ValueId ContentOf(const Node& node, const Handles& handles) {
  if (!node.has_input(0) || !handles.contains(node.inputs[0])) return kAbsent;
  if (node.op == &ops::kReadVariable) return node.outputs.size() == 1 ? node.outputs[0] : kAbsent;
  return node.has_input(1) ? node.inputs[1] : kAbsent;
}

class VariableResolver {
 public:
  explicit VariableResolver(Module& module) : module_(module) {}

  bool Run() {
    std::set<size_t> initializers;
    for (const Graph& graph : module_.graphs) {
      for (const Node& node : graph.nodes) {
        if (node.op == &ops::kCallOnce) initializers.insert(node.get<Callees>().graphs[0]);
      }
    }
    for (const size_t index : initializers) {
      if (index > 0 && index < module_.graphs.size()) TakeFirstStates(module_.graphs[index]);
    }
    for (const Graph& graph : module_.graphs) {
      for (const auto& [id, name] : FindHandles(graph)) users_[name].insert(&graph);
    }
    for (Graph& graph : module_.graphs) Resolve(graph);
    return !first_states_.empty();
  }

 private:
  // Empties a graph that only assigns what follows from constants.
  void TakeFirstStates(Graph& graph) {
    const Handles handles = FindHandles(graph);
    Graph constants{.values = graph.values};
    std::vector<VariableName> names;
    for (const Node& node : graph.nodes) {
      if (node.op == &ops::kAssignVariable && ContentOf(node, handles) != kAbsent) {
        names.push_back(handles.at(node.inputs[0]));
        constants.outputs.push_back(node.inputs[1]);
      } else if (UsesVariable(node) || ops::IsFlow(node) || node.op == &ops::kUnsupported) {
        return;
      } else if (!IsHandle(node)) {
        constants.nodes.push_back(node);
      }
    }
    if (names.empty() || !graph.inputs.empty() || !graph.outputs.empty()) return;
    CheckAndFold(constants, memory_left_);
    for (const ValueId id : constants.outputs) {
      if (!constants.values[id].is_constant()) return;
      memory_left_ -= std::min<uint64_t>(memory_left_, constants.values[id].type.byte_size());
    }
    for (size_t index = 0; index < names.size(); ++index)
      first_states_[names[index]] = constants.values[constants.outputs[index]];
    graph = {.name = graph.name};
  }

  void Resolve(Graph& graph) const {
    const Handles handles = FindHandles(graph);
    std::map<VariableName, ValueId> variables;
    std::set<ValueId> still_read(graph.outputs.begin(), graph.outputs.end());
    for (Node& node : graph.nodes) {
      const ValueId content = UsesVariable(node) ? ContentOf(node, handles) : kAbsent;
      if (content != kAbsent && users_.at(handles.at(node.inputs[0])).size() == 1) {
        const auto [entry, is_new] = variables.try_emplace(handles.at(node.inputs[0]));
        if (is_new) entry->second = graph.Add(VariableFor(entry->first, graph.values[content]));
        node.inputs[0] = entry->second;
        continue;
      }
      if (UsesVariable(node)) {
        GiveUp(node, content == kAbsent ? "anything but a variable's handle and its content"
                                        : "a variable that several graphs use");
      }
      still_read.insert(node.inputs.begin(), node.inputs.end());
    }
    std::erase_if(graph.nodes, [&](const Node& node) {
      return IsHandle(node) && node.outputs.size() == 1 && !still_read.contains(node.outputs[0]);
    });
    for (Node& node : graph.nodes) {
      if (IsHandle(node)) GiveUp(node, "a handle that is put to another use");
    }
  }

  static void GiveUp(Node& node, const char* cause) {
    node.op = &ops::kUnsupported;
    node.attributes = ops::Unsupported{cause};
  }

  Value VariableFor(const VariableName& name, const Value& content) const {
    Value variable{.name = name.name, .type = content.type, .is_state = true};
    variable.type.shape = content.DefaultShape();
    if (const auto first = first_states_.find(name); first != first_states_.end()) {
      if (first->second.type.dtype != content.type.dtype)
        Fail("variable {} starts with another type than it is used with", Quoted(name.name));
      variable.type.shape = first->second.type.shape;
      variable.first_state = first->second.data;
    }
    return variable;
  }

  Module& module_;
  std::map<VariableName, Value> first_states_;
  std::map<VariableName, std::set<const Graph*>> users_;
  uint64_t memory_left_ = uint64_t{256} << 20;
};

ValueId AddHandle(Graph& graph, const std::string& name, std::vector<Node>& nodes) {
  const ValueId id = graph.Add({.name = name, .type = {DataType::kUnsupported}, .is_state = true});
  nodes.push_back(MakeNode(kVariableHandle, VariableName{{}, name}, {}, {id}));
  return id;
}

Value FirstState(const Value& variable) {
  std::vector<std::byte> zeros(variable.type.byte_size());
  ops::FillWithZero({&variable.type, zeros.data()});
  return {variable.name + "/first", variable.type,
          variable.first_state.value_or(SharedBytes(std::move(zeros)))};
}

}  // namespace

bool ResolveVariables(Module& module) {
  const auto has_variables = [](const Graph& graph) {
    return std::ranges::any_of(
        graph.nodes, [](const Node& node) { return IsHandle(node) || UsesVariable(node); });
  };
  if (std::ranges::none_of(module.graphs, has_variables)) return false;
  Validate(module);
  return VariableResolver(module).Run();
}

void AddVariableHandles(Module& module) {
  Graph initializer{.name = "first states"};
  std::set<std::string> names;
  for (Graph& graph : module.graphs) {
    std::map<ValueId, ValueId> handles;
    std::vector<Node> first;
    for (Node& node : graph.nodes) {
      if (!UsesVariable(node) || !node.has_input(0)) continue;
      const auto [entry, is_new] = handles.try_emplace(node.inputs[0]);
      if (is_new) {
        const Value variable = graph.values[node.inputs[0]];
        std::string name = variable.name;
        while (!names.insert(name).second) name += Format("_{}", names.size());
        entry->second = AddHandle(graph, name, first);
        const ValueId handle = AddHandle(initializer, name, initializer.nodes);
        initializer.nodes.push_back(MakeNode(ops::kAssignVariable, NoAttributes{},
                                             {handle, initializer.Add(FirstState(variable))}));
      }
      node.inputs[0] = entry->second;
    }
    if (first.empty()) continue;
    // LiteRT runs that graph once, whichever caller comes first.
    first.insert(first.begin(),
                 MakeNode(ops::kCallOnce, Callees{{static_cast<int>(module.graphs.size())}}, {}));
    graph.nodes.insert(graph.nodes.begin(), first.begin(), first.end());
  }
  if (!initializer.nodes.empty()) module.graphs.push_back(std::move(initializer));
}

}  // namespace octavo::tflite
