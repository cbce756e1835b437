#pragma once

#include <vector>

#include "graph/graph.h"

// Which layer a rounding counts for: the one whose precision would have to rise to be rid of it.
namespace octavo::report {

// Whether some integer layer gives real results. In such a graph a tensor is rounded only because
// its readers take integers.
bool RoundsForReaders(const Graph& graph);

// For each value, whether only layers read it, or what it is moved into.
std::vector<bool> FindLayerOperands(const Graph& graph);

// Where an integer layer rounds its result for other layers, it gives real results instead, and a
// QUANTIZE follows. Values keep their ids.
void SplitOffRoundings(Graph& graph);

}  // namespace octavo::report
