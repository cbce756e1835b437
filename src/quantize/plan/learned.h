#pragma once

#include <string>
#include <vector>

#include "graph/graph.h"
#include "octavo/quantize.h"
#include "quantize/plan/plan.h"

// Quantizing with the ranges that training left in a graph's FakeQuant nodes.
namespace octavo::quantize {

// MakePlan with the learned grids, for `graph`, which Prepare made from `original`. Replaces its
// FakeQuant nodes by kOntoGrid, and adds a warning for each grid that a .tflite file cannot hold.
Plan MakeLearnedPlan(Graph& graph, const Graph& original, IoType io, Target target,
                     std::vector<std::string>& warnings);

// For the result of Rewrite: removes each kOntoGrid node, or makes it a QUANTIZE if its operand is
// stored on another grid.
void ResolveGrids(Graph& graph);

}  // namespace octavo::quantize
