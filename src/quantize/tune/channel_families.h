#pragma once

#include <cstddef>
#include <map>
#include <utility>
#include <vector>

#include "graph/graph.h"
#include "quantize/calibrate/range.h"
#include "quantize/plan/plan.h"

namespace octavo::quantize {

bool IsEightBitLayer(const Graph& graph, const Plan& plan, size_t index);
// Whether a clamp such as ReLU6 is fused into the node.
bool HasCeiling(const Node& node);

// Tensors whose channels can only be scaled together, and the nodes that make up for it: the
// writers in their operands 1 and 2, and the readers in their operand 1.
struct ChannelFamily {
  // For each tensor, which of the family's factors each of its channels takes.
  std::map<ValueId, std::vector<size_t>> slots;
  size_t factors = 0;
  // Whether channels move, as in a join. Then the tensors share one range.
  bool moves_channels = false;
  // The tensors inside each shuffle, each beside the shuffle's result.
  std::vector<std::pair<ValueId, ValueId>> shuffled;
  std::vector<size_t> writers;
  std::vector<size_t> readers;
};

// In the order of their first writers. `extremes` tells how many channels each value has.
std::vector<ChannelFamily> FindChannelFamilies(const Graph& graph, const Plan& plan,
                                               const std::vector<ChannelRanges>& extremes);

}  // namespace octavo::quantize
