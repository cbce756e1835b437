#include "train/optimizer.h"

#include <gtest/gtest.h>

#include <array>

namespace octavo::train {
namespace {

// The value after steps with the gradients 1 and -3, at a unit of 2 and a rate of 0.1.
float AfterTwoSteps(Method method) {
  std::array<float, 1> value = {5};
  std::array<float, 1> gradient = {1};
  Optimizer optimizer(method, {});
  optimizer.Add(value, gradient, std::array{2.0F});
  optimizer.Update(1, 0.1);
  gradient[0] = -3;
  optimizer.Update(2, 0.1);
  return value[0];
}

TEST(Optimizer, MomentumCarriesNineTenthsOver) {
  EXPECT_NEAR(AfterTwoSteps(Method::kMomentum), 5 - 0.2 * 2 - 0.2 * (0.9 * 2 - 6), 1e-5);
}

// The second step's corrected averages are -0.42 / 0.19 and 0.039996 / 0.001999.
TEST(Optimizer, AdamStartsWithAStepOfTheRate) {
  EXPECT_NEAR(AfterTwoSteps(Method::kAdam), 5 - 0.2 + 0.2 * 0.49419, 1e-4);
}

TEST(Optimizer, TheScheduleRisesAndThenFallsAlongACosine) {
  EXPECT_FLOAT_EQ(CosineSchedule(1, 100, 0), 1);
  EXPECT_FLOAT_EQ(CosineSchedule(1, 100, 4), 0.25);
  EXPECT_FLOAT_EQ(CosineSchedule(51, 100, 4), 0.5);
  EXPECT_NEAR(CosineSchedule(100, 100, 4), 0.00025, 1e-5);
}

}  // namespace
}  // namespace octavo::train
