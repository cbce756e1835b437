#include "graph/excerpt.h"

#include <unordered_map>

namespace octavo {

Graph Excerpt(const Graph& graph, std::span<const int> nodes, const std::vector<ValueId>& inputs,
              const std::vector<ValueId>& outputs) {
  Graph part{.name = graph.name, .inputs = inputs, .outputs = outputs};
  std::unordered_map<ValueId, ValueId> copies = {{kAbsent, kAbsent}};
  const auto copy = [&](std::vector<ValueId>& ids) {
    for (ValueId& id : ids) {
      const auto [entry, is_new] = copies.try_emplace(id);
      if (is_new) entry->second = part.Add(graph.values[id]);
      id = entry->second;
    }
  };
  copy(part.inputs);
  for (const int index : nodes) {
    Node& node = part.nodes.emplace_back(graph.nodes[index]);
    copy(node.inputs);
    copy(node.outputs);
  }
  copy(part.outputs);
  return part;
}

}  // namespace octavo
