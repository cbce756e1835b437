#pragma once

#include <vector>

#include "graph/graph.h"

namespace octavo::quantize {

// For each node, whether it handles values so far apart that no one scale holds them. These are the
// nodes from a mask, such as -1e9 in attention, to the SOFTMAX or maximum that discards it, and
// the small constant that keeps a logarithm's operand off zero.
std::vector<bool> FindFragileNodes(const Graph& graph);

}  // namespace octavo::quantize
