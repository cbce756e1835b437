#include "numerics/interpolated_table.h"

#include <algorithm>
#include <cmath>

namespace octavo {
namespace {

// NaN, from outside the function's domain, gives the lowest value.
int16_t ToEntry(double value) {
  return static_cast<int16_t>(std::min<double>(std::max<double>(INT16_MIN, value), INT16_MAX));
}

}  // namespace

template <class Real>
InterpolatedTable::InterpolatedTable(std::type_identity_t<FunctionRef<Real(Real)>> function,
                                     Bounds<Real> input, Real output_width) {
  const Real step = (input.highest - input.lowest) / kSegments;
  const Real steps_per_unit = 65536 / output_width;
  const auto height = [&](Real x) { return function(x) * steps_per_unit; };
  const auto start_of = [&](int segment) {
    return input.lowest + static_cast<Real>(segment) * step;
  };
  for (int segment = 0; segment < kSegments; ++segment) {
    // Moving the end by half the error at the middle spreads that error over the segment.
    const Real start = std::round(height(start_of(segment)));
    const Real chord = std::round((height(start_of(segment + 1)) + start) / 2);
    const Real error = chord - std::round(height(start_of(segment) + step / 2));
    ends_[segment] = ToEntry(std::isfinite(error) ? start - std::round(error / 2) : start);
  }
  ends_[kSegments] = ToEntry(std::round(height(input.highest)));
}

template InterpolatedTable::InterpolatedTable(FunctionRef<float(float)>, Bounds<float>, float);
template InterpolatedTable::InterpolatedTable(FunctionRef<double(double)>, Bounds<double>, double);

}  // namespace octavo
