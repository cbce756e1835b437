#include "numerics/sigmoid_table.h"

#include <array>
#include <cmath>
#include <cstdlib>

namespace octavo {
namespace {

constexpr int kLast = 255;

// The logistic function at steps of 1/24, with 16 fraction bits.
std::array<int32_t, kLast + 1> MakeTable() {
  const auto exact = [](double step) { return 65536 / (1 + std::exp(-step / 24)); };
  std::array<int32_t, kLast + 1> table{};
  for (int step = 0; step < kLast; ++step) {
    // The curve bulges above each chord, so the ends are raised by half of that.
    const double bulge = exact(step + 0.5) - (exact(step) + exact(step + 1)) / 2;
    table[step] = static_cast<int32_t>(std::lround(exact(step) + bulge / 2));
  }
  table[kLast] = UINT16_MAX;
  return table;
}

// `position` has `bits` fraction bits, and the result that many more than the table.
int32_t Interpolate(int64_t position, int bits, int32_t past_the_end) {
  static const auto table = MakeTable();
  const int64_t step = position >> bits;
  if (step >= kLast) return past_the_end;
  const auto fraction = static_cast<int32_t>(position - (step << bits));
  return (table[step] << bits) + fraction * (table[step + 1] - table[step]);
}

}  // namespace

int16_t TableLogistic(int64_t argument) {
  const int32_t value = Interpolate(std::abs(argument), 9, INT16_MAX << 10);
  return static_cast<int16_t>((argument >= 0 ? value + 512 : (1 << 25) - value + 511) >> 10);
}

// tanh(x) = 2 * logistic(2 * x) - 1.
int16_t TableTanh(int64_t argument) {
  const int32_t value = Interpolate(std::abs(argument), 8, UINT16_MAX << 8) - (1 << 23);
  return static_cast<int16_t>((argument >= 0 ? value + 128 : 127 - value) >> 8);
}

}  // namespace octavo
