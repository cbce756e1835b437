#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>

// The rounding rules of TensorFlow Lite 2.19.1's reference kernels. Where those overflow, these
// wrap, so that even a hostile model gives the same bytes everywhere.
namespace octavo {

// A real factor, as mantissa * 2^(exponent - 31). The mantissa is 0 or at least 2^30.
struct Multiplier {
  int32_t mantissa = 0;
  int exponent = 0;
};

// Throws unless `real` is finite and below 2^31 in size.
Multiplier SplitMultiplier(double real);

template <class T>
constexpr T Saturate(int64_t value) {
  return static_cast<T>(
      std::clamp<int64_t>(value, std::numeric_limits<T>::min(), std::numeric_limits<T>::max()));
}

// a * b / 2^31. Halves go up.
constexpr int32_t MultiplyHigh(int32_t a, int32_t b) {
  return Saturate<int32_t>((int64_t{a} * b + (int64_t{1} << 30)) >> 31);
}

// value / 2^shift, for a shift from 0 to 62. Halves go away from zero.
constexpr int64_t RoundingShift(int64_t value, int shift) {
  if (shift == 0) return value;
  return (value + (int64_t{1} << (shift - 1)) - (value < 0 ? 1 : 0)) >> shift;
}

// value * multiplier, rounded twice. One rounding of the 64-bit product gives other bytes.
constexpr int32_t Rescale(int32_t value, Multiplier multiplier) {
  const auto raised = static_cast<int32_t>(int64_t{value} << std::max(multiplier.exponent, 0));
  return static_cast<int32_t>(
      RoundingShift(MultiplyHigh(raised, multiplier.mantissa), std::max(-multiplier.exponent, 0)));
}

// The mantissa rounded to 15 fraction bits.
constexpr int16_t ShortMantissa(Multiplier multiplier) {
  return Saturate<int16_t>((int64_t{multiplier.mantissa} + (1 << 15)) >> 16);
}

// The same for 64-bit sums: rounded once, with the short mantissa.
constexpr int32_t RescaleWide(int64_t value, Multiplier multiplier) {
  const int shift = std::max(15 - multiplier.exponent, 1);
  const uint64_t product = static_cast<uint64_t>(value) * ShortMantissa(multiplier);
  return static_cast<int32_t>(static_cast<int64_t>(product + (uint64_t{1} << (shift - 1))) >>
                              shift);
}

}  // namespace octavo
