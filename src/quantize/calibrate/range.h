#pragma once

#include <algorithm>
#include <cfloat>
#include <optional>
#include <span>
#include <vector>

#include "octavo/tensor.h"

namespace octavo::quantize {

// The real values that a tensor takes. It always holds zero, which padding needs to be exact.
struct Range {
  float lowest = 0;
  float highest = 0;

  float magnitude() const { return std::max(-lowest, highest); }

  void Include(const Range& other) {
    lowest = std::min(lowest, other.lowest);
    highest = std::max(highest, other.highest);
  }
};

// Nothing if a value is NaN or infinite.
std::optional<Range> FiniteRange(std::span<const float> values);

// A range for each index along a tensor's last axis. There is only one if that axis is very long or
// changes its size, and none before any value is seen.
using ChannelRanges = std::vector<Range>;

std::optional<ChannelRanges> FiniteChannelRanges(const TensorView& tensor);
void IncludeChannels(ChannelRanges& channels, const ChannelRanges& other);
Range Whole(const ChannelRanges& channels);
// What a tensor that has held NaN or infinity gets in place of its ranges.
inline constexpr Range kNotFinite{-FLT_MAX, FLT_MAX};
inline bool IsFinite(const ChannelRanges& channels) {
  return Whole(channels).magnitude() < FLT_MAX;
}
std::vector<Range> TensorRanges(std::span<const ChannelRanges> tensors);

}  // namespace octavo::quantize
