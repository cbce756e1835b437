#pragma once

#include <vector>

#include "graph/graph.h"
#include "quantize/calibrate/range.h"

namespace octavo::quantize {

// A layer's sums may go far past the point from which the function after them is flat, as a SiLU is
// below -10. Steps there would be wasted, so this cuts each channel's extremes back to that point.
void DropFlatEnds(const Graph& graph, std::vector<ChannelRanges>& extremes);

}  // namespace octavo::quantize
