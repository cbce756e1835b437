#include "numerics/squash.h"

#include <gemmlowp/fixedpoint/fixedpoint.h>

#include <array>

namespace octavo {
namespace {

template <int kIntegerBits>
int16_t Tanh(int16_t value) {
  return gemmlowp::tanh(gemmlowp::FixedPoint<int16_t, kIntegerBits>::FromRaw(value)).raw();
}

}  // namespace

int16_t FixedLogistic(int16_t value) {
  return gemmlowp::logistic(gemmlowp::FixedPoint<int16_t, 3>::FromRaw(value)).raw();
}

int16_t FixedTanh(int16_t value, int fraction_bits) {
  static constexpr std::array kByIntegerBits = {Tanh<0>, Tanh<1>, Tanh<2>, Tanh<3>,
                                                Tanh<4>, Tanh<5>, Tanh<6>};
  return kByIntegerBits.at(15 - fraction_bits)(value);
}

}  // namespace octavo
