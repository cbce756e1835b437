#pragma once

#include <vector>

#include "graph/graph.h"
#include "train/rewrite/folding.h"

namespace octavo::train {

// Brings a graph as it was read into the form that the patterns describe, and gives its batch norms
// in the order of their results. Throws if it is not a float graph of supported operators.
std::vector<NormalizedLayer> PrepareForMatching(Graph& graph);

// PruneNodes, except that every update of a variable stays.
void PruneKeepingUpdates(Graph& graph);

}  // namespace octavo::train
