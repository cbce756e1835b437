#pragma once

#include <cstddef>
#include <vector>

#include "graph/graph.h"

namespace octavo::train {

// Consecutive nodes that are trained together.
struct Block {
  // The computed tensors that it reads from earlier nodes, and those that later nodes read.
  std::vector<ValueId> inputs;
  std::vector<ValueId> outputs;
  // Every computed tensor that is still needed after it.
  std::vector<ValueId> live;
};

// Cuts a specialized graph after each layer or residual branch, where one tensor carries all that
// comes later. Where there is no such place for long, it cuts anyway.
std::vector<Block> SplitIntoBlocks(const Graph& graph);

// The nodes of `graph` that compute the block's outputs from its inputs. `specialized` is the graph
// that was split, whose values `graph` has too, and gives the shapes and what follows from them.
Graph CutOut(Graph graph, const Graph& specialized, const Block& block);

}  // namespace octavo::train
