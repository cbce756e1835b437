#pragma once

#include <cstddef>
#include <span>
#include <vector>

namespace octavo {

// Two values to a byte, the first in its low half.
inline std::vector<std::byte> PackInt4(std::span<const std::byte> values) {
  std::vector<std::byte> packed((values.size() + 1) / 2);
  for (size_t i = 0; i < values.size(); ++i) {
    packed[i / 2] |= (values[i] & std::byte{0x0f}) << (i % 2 * 4);
  }
  return packed;
}

}  // namespace octavo
