// The training kernels against plain loops, on each instruction set that runs here.

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <numbers>
#include <numeric>
#include <random>

#include "kernels/registry.h"

namespace octavo::testing {
namespace {

using Floats = std::vector<float>;

Floats UniformFloats(size_t count, float size = 1) {
  static std::mt19937 engine(1);
  Floats values(count);
  for (float& value : values) value = std::uniform_real_distribution(-size, size)(engine);
  return values;
}

std::vector<uint32_t> OffsetsApart(int64_t count, int64_t floats) {
  std::vector<uint32_t> offsets(count);
  for (int64_t i = 0; i < count; ++i) offsets[i] = (count - 1 - i) * floats * sizeof(float);
  return offsets;
}

void ExpectCloseFloats(const Floats& found, const Floats& expected) {
  for (size_t i = 0; i < found.size(); ++i) ASSERT_NEAR(found[i], expected[i], 1e-4) << i;
}

void CheckContraction(const kernels::KernelSet& set, bool channels, int64_t rows, int64_t steps,
                      int64_t columns, bool starts_anew) {
  const Floats left = UniformFloats(3 * rows + 2 * steps + columns);
  const Floats right = UniformFloats(steps * columns);
  const Floats initial = UniformFloats(columns);
  const int64_t stride = columns + 1;
  Floats sums = UniformFloats(rows * stride);
  Floats expected = sums;
  for (int64_t r = 0; r < rows; ++r) {
    for (int64_t c = 0; c < columns; ++c) {
      float& sum = expected[r * stride + c];
      if (starts_anew) sum = initial[c];
      for (int64_t s = 0; s < steps; ++s)
        sum += left[3 * r + 2 * s + (channels ? c : 0)] * right[s * columns + c];
      sum = std::clamp(sum, -2.0F, 3.0F);
    }
  }
  (channels ? set.training.contract_channels : set.training.contract)(
      {left.data(), OffsetsApart(rows, 3).data(), OffsetsApart(steps, 2).data(), right.data(),
       OffsetsApart(steps, columns).data(), sums.data(), OffsetsApart(rows, stride).data(), rows,
       steps, columns, starts_anew ? initial.data() : nullptr, -2, 3});
  ExpectCloseFloats(sums, expected);
}

TEST(TrainingKernels, ContractLikePlainLoops) {
  for (const kernels::KernelSet* set : kernels::AvailableSets()) {
    SCOPED_TRACE(set->name);
    for (const bool channels : {false, true}) {
      CheckContraction(*set, channels, 1, 1, 1, false);
      CheckContraction(*set, channels, 53, 9, 83, true);
      CheckContraction(*set, channels, 7, 401, 21, true);
      CheckContraction(*set, channels, 11, 200, 16, false);
    }
  }
}

TEST(TrainingKernels, MapLikePlainLoops) {
  constexpr int64_t kCount = 43;
  const Floats x = UniformFloats(kCount, 4);
  const Floats g = UniformFloats(kCount);
  const Floats start = UniformFloats(kCount);
  const kernels::StepGrid grid = {0.25, -7, 9};
  const auto code = [&](int i) {
    return std::clamp(std::nearbyint(x[i] * 4), grid.first, grid.last);
  };
  const auto inside = [&](int i) { return code(i) == std::nearbyint(x[i] * 4); };
  const auto below = [&](int i) { return std::erfc(-x[i] / std::numbers::sqrt2) / 2; };
  Floats gelu(kCount);
  double by_step = 0;
  for (int i = 0; i < kCount; ++i) {
    gelu[i] = x[i] * below(i);
    by_step += g[i] * (code(i) - (inside(i) ? x[i] * 4 : 0));
  }

  Floats out = start;
  const auto expect = [&](const std::function<double(int)>& element) {
    for (int i = 0; i < kCount; ++i) EXPECT_NEAR(out[i], element(i), 1e-5) << i;
    out = start;
  };
  for (const kernels::KernelSet* set : kernels::AvailableSets()) {
    SCOPED_TRACE(set->name);
    const kernels::TrainingKernels& run = set->training;
    EXPECT_NEAR(run.dot(x.data(), g.data(), kCount),
                std::inner_product(x.begin(), x.end(), g.begin(), 0.0), 1e-4);
    EXPECT_EQ(run.extremes(x.data(), kCount).lowest, std::ranges::min(x));
    EXPECT_EQ(run.extremes(x.data(), kCount).highest, std::ranges::max(x));

    run.add_multiple(3, x.data(), kCount, out.data());
    expect([&](int i) { return start[i] + 3 * x[i]; });
    run.add_products({2, 21, x.data(), 22, g.data(), 0, out.data(), 0});
    expect([&](int i) { return start[i] + (i < 21 ? (x[i] + x[22 + i]) * g[i] : 0); });
    run.mask(x.data(), kCount, {-1, 2}, out.data());
    expect([&](int i) { return x[i] > -1 && x[i] < 2 ? start[i] : 0; });
    run.add_sloped(kernels::Slope::kHardSwish, x.data(), x.data(), g.data(), kCount, out.data());
    expect([&](int i) {
      return start[i] + g[i] * (x[i] < -3 ? 0 : x[i] > 3 ? 1 : x[i] / 3 + 0.5);
    });
    run.add_sloped(kernels::Slope::kGelu, x.data(), gelu.data(), g.data(), kCount, out.data());
    expect([&](int i) {
      return start[i] + g[i] * (below(i) + x[i] * std::exp(-x[i] * x[i] / 2) * 0.3989423);
    });
    run.round_to_steps(grid, x.data(), kCount, out.data());
    expect([&](int i) { return code(i) / 4; });
    EXPECT_NEAR(run.round_to_steps_gradient(grid, x.data(), g.data(), kCount, out.data()), by_step,
                1e-4);
    expect([&](int i) { return start[i] + (inside(i) ? g[i] : 0); });

    Floats means(kCount, 1);
    Floats squares(kCount, 2);
    run.adam({0.5, 0.75, 0.1, 1}, g.data(), x.data(), kCount, means.data(), squares.data(),
             out.data());
    expect([&](int i) {
      const double scaled = g[i] * x[i];
      return start[i] -
             0.1 * x[i] * (0.5 + scaled / 2) / (std::sqrt(1.5 + scaled * scaled / 4) + 1);
    });
  }
}

}  // namespace
}  // namespace octavo::testing
