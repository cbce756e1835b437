#include "numerics/squash.h"

#include <gemmlowp/fixedpoint/fixedpoint.h>

#include <array>
#include <vector>

namespace octavo {
namespace {

// These take some fifty dependent operations, so all results are kept.
template <int16_t (*kFunction)(int16_t)>
const int16_t* TableOf() {
  static const std::vector<int16_t> results = [] {
    std::vector<int16_t> all;
    for (int value = INT16_MIN; value <= INT16_MAX; ++value)
      all.push_back(kFunction(static_cast<int16_t>(value)));
    return all;
  }();
  return results.data() - INT16_MIN;
}

int16_t Logistic(int16_t value) {
  return gemmlowp::logistic(gemmlowp::FixedPoint<int16_t, 3>::FromRaw(value)).raw();
}

template <int kIntegerBits>
int16_t Tanh(int16_t value) {
  return gemmlowp::tanh(gemmlowp::FixedPoint<int16_t, kIntegerBits>::FromRaw(value)).raw();
}

}  // namespace

const int16_t* FixedLogisticTable() { return TableOf<Logistic>(); }

const int16_t* FixedTanhTable(int fraction_bits) {
  static constexpr std::array kByIntegerBits = {
      TableOf<Tanh<0>>, TableOf<Tanh<1>>, TableOf<Tanh<2>>, TableOf<Tanh<3>>,
      TableOf<Tanh<4>>, TableOf<Tanh<5>>, TableOf<Tanh<6>>};
  return kByIntegerBits.at(15 - fraction_bits)();
}

int16_t FixedLogistic(int16_t value) { return FixedLogisticTable()[value]; }

int16_t FixedTanh(int16_t value, int fraction_bits) { return FixedTanhTable(fraction_bits)[value]; }

}  // namespace octavo
