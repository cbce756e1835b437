#pragma once

#include "graph/graph.h"

namespace octavo {

// Removes the nodes that no output depends on. Values keep their ids.
void PruneNodes(Graph& graph);

}  // namespace octavo
