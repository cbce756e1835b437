// The shared float functions against the C library's doubles.

#include "numerics/functions.h"

#include <gtest/gtest.h>

#include <bit>
#include <cmath>
#include <numbers>
#include <vector>

#include "numerics/angles.h"

namespace octavo {
namespace {

// Floats of every size and sign, and the special ones.
std::vector<float> ManyFloats(uint32_t stride) {
  std::vector<float> values = {0, 1, 2, 3, 0.5F, 10, INFINITY, NAN};
  for (uint32_t bits = 1; bits < 0x7f800000; bits += stride) {
    values.push_back(std::bit_cast<float>(bits));
  }
  for (size_t i = values.size(); i-- > 0;) values.push_back(-values[i]);
  return values;
}

bool IsNear(float found, double exact, double relative, double absolute = 3e-45) {
  if (std::isnan(exact)) return std::isnan(found);
  return found == static_cast<float>(exact) ||
         std::abs(found - exact) <= relative * std::abs(exact) + absolute;
}

TEST(Functions, AreNearTheExactOnes) {
  for (const float x : ManyFloats(50021)) {
    const double wide = x;
    ASSERT_TRUE(IsNear(lanes::Exp(x), std::exp(wide), 3e-7)) << x;
    ASSERT_TRUE(IsNear(lanes::Log(x), std::log(wide), 3e-7)) << x;
    ASSERT_TRUE(IsNear(lanes::Tanh(x), std::tanh(wide), 3e-7)) << x;
    ASSERT_TRUE(IsNear(lanes::Erf(x), std::erf(wide), 3e-7)) << x;
    ASSERT_TRUE(IsNear(lanes::Elu(x), x < 0 ? std::expm1(wide) : wide, 3e-7)) << x;
    ASSERT_TRUE(IsNear(lanes::Softplus(x), x > 50 ? wide : std::log1p(std::exp(wide)), 5e-7)) << x;
    ASSERT_TRUE(IsNear(lanes::Logistic(x), 1 / (1 + std::exp(-wide)),
                       3e-7 + 8e-8 * std::clamp(-wide, 0.0, 90.0), 1e-38))
        << x;
    ASSERT_TRUE(IsNear(Sin(x), std::sin(wide), 7e-8)) << x;
    ASSERT_TRUE(IsNear(Cos(x), std::cos(wide), 7e-8)) << x;
    ASSERT_TRUE(IsNear(Acos(x), std::acos(wide), 7e-8)) << x;
    if (x == -INFINITY) continue;
    ASSERT_TRUE(
        IsNear(lanes::Gelu(x), wide / 2 * std::erfc(-wide / std::numbers::sqrt2), 1e-7, 3e-7))
        << x;
  }
  EXPECT_EQ(lanes::Gelu(-13.0F), 0);
  EXPECT_EQ(lanes::Logistic(-INFINITY), 0);
}

TEST(Functions, OfTwoOperandsHaveTheSpecialCasesOfC) {
  const std::vector<float> values = ManyFloats(7000003);
  for (const double x : values) {
    for (const double y : values) {
      const auto power = static_cast<float>(lanes::Power(x, y));
      ASSERT_TRUE(IsNear(power, std::pow(x, y), 7e-8)) << x << " to the " << y;
      ASSERT_TRUE(std::isnan(power) || std::signbit(power) == std::signbit(std::pow(x, y)));
      ASSERT_TRUE(IsNear(Atan2(y, x), std::atan2(y, x), 7e-8)) << y << " over " << x;
    }
  }
  EXPECT_EQ(static_cast<float>(lanes::Power(10.0, 3.0)), 1000);
}

}  // namespace
}  // namespace octavo
