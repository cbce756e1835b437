#include "numerics/fixed_point.h"

#include <cmath>

#include "base/error.h"

namespace octavo {

Multiplier SplitMultiplier(double real) {
  if (!(std::abs(real) <= INT32_MAX)) {
    Fail("the scales are too far apart: they need a factor of {:g}, and the limit is 2^31", real);
  }
  int exponent = 0;
  int64_t mantissa = std::llround(std::frexp(real, &exponent) * 0x1p31);
  if (mantissa == int64_t{1} << 31) {
    mantissa /= 2;
    ++exponent;
  }
  if (mantissa == 0 || exponent < -31) return {};
  return {static_cast<int32_t>(mantissa), exponent};
}

}  // namespace octavo
