#pragma once

#include <bit>
#include <cstdint>

namespace octavo {

// The float32 that equals the IEEE half-precision number with these bits.
inline float Float16ToFloat(uint16_t bits) {
  const uint32_t magnitude = bits & 0x7fffU;
  const uint32_t widened = magnitude << 13;
  // The product corrects the exponent's bias, and normalizes subnormal numbers on the way.
  const float value = magnitude >= 0x7c00U ? std::bit_cast<float>(widened | 0x7f800000U)
                                           : std::bit_cast<float>(widened) * 0x1p112F;
  return (bits & 0x8000U) != 0 ? -value : value;
}

}  // namespace octavo
