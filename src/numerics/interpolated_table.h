#pragma once

#include <array>
#include <cstdint>
#include <type_traits>

#include "base/function_ref.h"
#include "numerics/quantization.h"

namespace octavo {

// A function from int16 to int16, as 512 straight segments.
class InterpolatedTable {
 public:
  // The int16 range stands for `input` on one side, and for a range `output_width` wide around zero
  // on the other. Real is float or double: the precision decides a few entries.
  template <class Real>
  InterpolatedTable(std::type_identity_t<FunctionRef<Real(Real)>> function, Bounds<Real> input,
                    Real output_width);

  int32_t operator()(int16_t value) const {
    const int segment = kSegments / 2 + (value >> 7);
    const int32_t rise = ends_[segment + 1] - ends_[segment];
    return ends_[segment] + ((rise * (value & 127) + 64) >> 7);
  }

 private:
  static constexpr int kSegments = 512;

  std::array<int16_t, kSegments + 1> ends_{};
};

}  // namespace octavo
