#pragma once

#include "graph/graph.h"

namespace octavo {

// Folds constants, and drops nodes that repeat others or change nothing. Shape arithmetic becomes
// constants too, apart from the sizes that truly depend on open axes.
void Tidy(Graph& graph);

}  // namespace octavo
