#include "numerics/quantization.h"

#include <algorithm>
#include <cmath>

namespace octavo {

Bounds<int32_t> IntegerBounds(DataType type) {
  switch (type) {
    case DataType::kInt8:
      return {INT8_MIN, INT8_MAX};
    case DataType::kUint8:
      return {0, UINT8_MAX};
    case DataType::kInt16:
      return {INT16_MIN, INT16_MAX};
    default:
      return {INT32_MIN, INT32_MAX};
  }
}

int32_t QuantizeValue(float real, float scale, int32_t zero_point, Bounds<int32_t> bounds,
                      Rounding rounding) {
  // Multiplying by the reciprocal would move values that lie near a tie.
  const float ratio = std::isnan(real) ? 0 : real / scale;
  const double steps = rounding == Rounding::kHalfEven ? std::nearbyint(ratio) : std::round(ratio);
  return static_cast<int32_t>(
      std::clamp<double>(zero_point + steps, bounds.lowest, bounds.highest));
}

}  // namespace octavo
