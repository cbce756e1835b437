#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "graph/graph.h"

namespace octavo::quantize {

// For each channel of a result, the channel of an operand that it is a copy of, or -1. Channels run
// along the last axis.
struct ChannelLink {
  ValueId operand = kAbsent;
  ValueId result = kAbsent;
  std::vector<int64_t> sources;
};

// For a node that joins, parts, slices, pads or gathers. Nothing for any other, or unless every
// channel of its results has the same source at all positions and sizes.
std::optional<std::vector<ChannelLink>> LinkChannels(const Graph& graph, const Node& node);

// For three nodes that each feed the next: if they split the channels over several axes, transpose
// those and put them together again.
std::optional<ChannelLink> LinkShuffle(const Graph& graph, const Node& split, const Node& transpose,
                                       const Node& merge);

}  // namespace octavo::quantize
