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

// The bits of the nearest half-precision number. Halves go to the even one.
inline uint16_t FloatToFloat16(float value) {
  const uint32_t bits = std::bit_cast<uint32_t>(value);
  const auto sign = static_cast<uint16_t>(bits >> 16 & 0x8000U);
  const uint32_t magnitude = bits & 0x7fffffffU;
  if (magnitude > 0x7f800000U) return sign | 0x7e00U;
  if (magnitude >= 0x477ff000U) return sign | 0x7c00U;
  // Below the normal numbers, adding a half leaves the steps of 2^-24 in the lowest bits.
  if (magnitude < 0x38800000U)
    return sign | (std::bit_cast<uint32_t>(std::bit_cast<float>(magnitude) + 0.5F) & 0x7ffU);
  return sign | (magnitude - 0x38000000U + 0xfffU + (magnitude >> 13 & 1)) >> 13;
}

}  // namespace octavo
