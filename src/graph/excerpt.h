#pragma once

#include <span>
#include <vector>

#include "graph/graph.h"

namespace octavo {

// The nodes with these indices as a graph of their own. It has only their values, with new ids, so
// the time does not depend on the size of the whole.
Graph Excerpt(const Graph& graph, std::span<const int> nodes, const std::vector<ValueId>& inputs,
              const std::vector<ValueId>& outputs);

}  // namespace octavo
