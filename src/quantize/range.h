#pragma once

#include <algorithm>
#include <optional>
#include <span>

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

}  // namespace octavo::quantize
