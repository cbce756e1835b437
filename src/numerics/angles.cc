#include "numerics/angles.h"

#include <cmath>
#include <numbers>

#include "numerics/functions.h"

namespace octavo {

// A huge angle needs hundreds of pi's bits, which the C library has. Where two libraries differ in
// a double's last bit, that seldom reaches the float.
float Sin(float angle) {
  const double x = angle;
  return static_cast<float>(std::abs(x) > lanes::kLargestAngle ? std::sin(x) : lanes::Sine(x, 0));
}

float Cos(float angle) {
  const double x = angle;
  return static_cast<float>(std::abs(x) > lanes::kLargestAngle ? std::cos(x) : lanes::Sine(x, 0.5));
}

float Atan2(double y, double x) {
  using std::numbers::pi;
  const bool steep = std::abs(y) > std::abs(x);
  double tangent = std::abs(steep ? x / y : y / x);
  if (std::abs(x) == std::abs(y)) tangent = x == 0 ? 0 : 1;
  // Halving the angle twice leaves a short series.
  for (int i = 0; i < 2; ++i) tangent /= 1 + std::sqrt(1 + tangent * tangent);
  double angle = 4 * tangent *
                 lanes::Polynomial(tangent * tangent, -1.0 / 15, 1.0 / 13, -1.0 / 11, 1.0 / 9,
                                   -1.0 / 7, 0.2, -1.0 / 3, 1.0);
  if (steep) angle = pi / 2 - angle;
  return static_cast<float>(std::copysign(std::signbit(x) ? pi - angle : angle, y));
}

float Acos(double x) { return Atan2(std::sqrt((1 - x) * (1 + x)), x); }

}  // namespace octavo
