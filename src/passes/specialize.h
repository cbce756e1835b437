#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "graph/graph.h"

namespace octavo {

// Runs the reference of a node that has been checked, and makes constants of its results.
void FoldNode(Graph& graph, const Node& node, uint64_t& memory_left);

// For each graph input, whether its values, and not only its shape, decide some tensor's shape.
std::vector<bool> InputsThatDecideShapes(const Graph& graph);

// The graph for inputs of these shapes: every node is checked, every shape is final, and whatever
// depends only on constants and shapes has become a constant. Values keep their ids.
//
// Only the data of InputsThatDecideShapes is read. Folded constants may take `max_memory` bytes.
Graph Specialize(Graph graph, std::span<const TensorView> inputs, uint64_t max_memory);

// For a format that gives shapes only to its inputs: gives every result the shape that it has at
// the inputs' default sizes, and leaves open the axes that change with those. A result whose shape
// cannot be worked out gets an open rank, and Specialize reports any flaw.
void DeclareShapes(Graph& graph);

}  // namespace octavo
