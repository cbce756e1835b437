#pragma once

#include <vector>

#include "graph/graph.h"
#include "quantize/calibrate/range.h"
#include "quantize/plan/plan.h"

namespace octavo::quantize {

// One scale serves all channels of a tensor, so a small channel gets few steps. These enlarge such
// channels in the layers that compute them, and shrink them again in the layers that read them.
// `extremes` has an entry for each value, and follows the changes.

// A channel's extremes rest on far fewer values than its tensor's, and one that is seldom active
// may go much further. Widens them, within the tensor's, by as much as nine in ten have grown since
// a part of the samples.
void AllowForUnseenValues(ChannelRanges& channels, const ChannelRanges& of_a_part);

// Whether even channels would cut the noise of rounding to this share.
bool HasUnevenChannels(const ChannelRanges& channels, float share);

// The function stays the same, but that a channel enlarged by f
// meets a ReLU6 at 6 / f. That lies beyond its extremes, where the tensor's range clips anyway.
void Equalize(Graph& graph, const Plan& plan, std::vector<ChannelRanges>& extremes);

}  // namespace octavo::quantize
