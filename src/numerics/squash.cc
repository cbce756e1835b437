#include "numerics/squash.h"

#include <gemmlowp/fixedpoint/fixedpoint.h>

#include <array>
#include <atomic>

namespace octavo {
namespace {

// These take some fifty dependent operations, so each result is kept. Zero stands for unknown.
template <int16_t (*kFunction)(int16_t)>
int16_t Remembered(int16_t value) {
  static std::array<std::atomic<int16_t>, 1 << 16> results;
  std::atomic<int16_t>& kept = results[static_cast<uint16_t>(value)];
  int16_t result = kept.load(std::memory_order_relaxed);
  if (result == 0) kept.store(result = kFunction(value), std::memory_order_relaxed);
  return result;
}

int16_t Logistic(int16_t value) {
  return gemmlowp::logistic(gemmlowp::FixedPoint<int16_t, 3>::FromRaw(value)).raw();
}

template <int kIntegerBits>
int16_t Tanh(int16_t value) {
  return gemmlowp::tanh(gemmlowp::FixedPoint<int16_t, kIntegerBits>::FromRaw(value)).raw();
}

}  // namespace

int16_t FixedLogistic(int16_t value) { return Remembered<Logistic>(value); }

int16_t FixedTanh(int16_t value, int fraction_bits) {
  static constexpr std::array kByIntegerBits = {
      Remembered<Tanh<0>>, Remembered<Tanh<1>>, Remembered<Tanh<2>>, Remembered<Tanh<3>>,
      Remembered<Tanh<4>>, Remembered<Tanh<5>>, Remembered<Tanh<6>>};
  return kByIntegerBits.at(15 - fraction_bits)(value);
}

}  // namespace octavo
