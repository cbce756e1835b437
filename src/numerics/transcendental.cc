#include "numerics/transcendental.h"

#include <gemmlowp/fixedpoint/fixedpoint.h>

#include <algorithm>
#include <bit>

namespace octavo {
namespace {

// These have 31 fraction bits.
constexpr int64_t kOne = int64_t{1} << 31;
constexpr int32_t kSqrtHalf = 1518500250;
constexpr int32_t kLn2 = 1488522236;

int BitWidth(int64_t value) {
  return static_cast<int>(std::bit_width(static_cast<uint64_t>(value)));
}

int32_t SaturatingShift(int64_t value, int shift) { return Saturate<int32_t>(value << shift); }

// 1 / (1 + value) for a value from 0 to 1, both with 31 fraction bits.
int32_t OneOverOnePlus(int32_t value) {
  using Fraction = gemmlowp::FixedPoint<int32_t, 0>;
  return gemmlowp::one_over_one_plus_x_for_x_in_0_1(Fraction::FromRaw(value)).raw();
}

// ln(value / 2^19), with 26 fraction bits.
int32_t LogOfInt32(int32_t value) {
  // Write the number as 2^power * r / 2^(-1/4), with r from sqrt(1/2) to 1. Of the two candidates,
  // one for each half of an octave, the wrong one has the larger r and the smaller power.
  const int k = 32 - BitWidth(value);
  const int j = 31 - BitWidth(MultiplyHigh(value, kSqrtHalf));
  const int32_t r = std::min(SaturatingShift(MultiplyHigh(value << (k - 1), kSqrtHalf), 1),
                             SaturatingShift(value, j));
  const int32_t power = std::max(((12 - k) << 25) + (1 << 23), ((12 - j) << 25) - (1 << 23));

  // A rational approximation of the logarithm around 2^(-1/4).
  constexpr int32_t kCenter = 1805811301;
  const auto p = static_cast<int32_t>((int64_t{r} + kCenter + 1) >> 1);
  const int32_t q = 2 * (r - kCenter);
  const int32_t q2 = MultiplyHigh(q, q);
  const int32_t numerator = MultiplyHigh(q, r) + MultiplyHigh(MultiplyHigh(q, q2), 117049297);
  const int32_t denominator =
      MultiplyHigh(p, 1057819769 + q + MultiplyHigh(127690142, q2)) + MultiplyHigh(638450708, q);
  const int32_t remainder =
      MultiplyHigh(static_cast<int32_t>(RoundingShift(numerator, 6)), OneOverOnePlus(denominator));
  return SaturatingShift(MultiplyHigh(power, kLn2) + remainder, 1);
}

}  // namespace

int32_t FixedExp(int32_t value) {
  return gemmlowp::exp_on_negative_values(gemmlowp::FixedPoint<int32_t, 5>::FromRaw(value)).raw();
}

Multiplier FixedReciprocal(int64_t value) {
  const int width = BitWidth(value);
  const int64_t from_one_to_two = width <= 32 ? value << (32 - width) : value >> (width - 32);
  return {OneOverOnePlus(static_cast<int32_t>(from_one_to_two - kOne)), 1 - width};
}

Multiplier FixedInverseSqrt(int64_t value) {
  if (value <= 1) return {INT32_MAX, 0};
  int shift = 11;
  for (; value >= 1 << 29; value /= 4) ++shift;
  for (; value < 1 << 27; value *= 4) --shift;

  // Newton's method, with 28 fraction bits.
  const auto half = static_cast<int32_t>(RoundingShift(value >> 1, 1));
  int32_t root = 1 << 28;
  for (int step = 0; step < 5; ++step) {
    const int32_t cube = SaturatingShift(MultiplyHigh(MultiplyHigh(root, root), root), 6);
    root = SaturatingShift(MultiplyHigh(3 << 27, root) - MultiplyHigh(half, cube), 3);
  }
  root = MultiplyHigh(root, kSqrtHalf);
  return shift < 0 ? Multiplier{root << -shift, 0} : Multiplier{root, -shift};
}

int64_t FixedLog(int64_t value) {
  const int excess = std::max(BitWidth(value) - 31, 0);
  return LogOfInt32(static_cast<int32_t>(value >> excess)) + int64_t{excess} * (kLn2 >> 5);
}

}  // namespace octavo
