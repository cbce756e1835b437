#include "train/optimizer.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "train/operation.h"

namespace octavo::train {
namespace {

constexpr double kMeanDecay = 0.9;
constexpr double kSquareDecay = 0.999;
constexpr double kAdamEpsilon = 1e-8;

}  // namespace

Optimizer::Optimizer(Method method, const RunOptions& options)
    : method_(method), kernels_(TrainingKernelSet(options.kernels).training) {}

void Optimizer::Add(std::span<float> values, std::span<const float> gradient,
                    std::span<const float> units) {
  Entry& entry = entries_.emplace_back(Entry{values, gradient, {units.begin(), units.end()}});
  if (units.size() == 1) entry.units.assign(values.size(), units[0]);
  memory_.resize(memory_.size() + values.size() * (method_ == Method::kAdam ? 2 : 1));
}

void Optimizer::Update(int64_t step, float rate) {
  // Both averages start from zero. This undoes the bias that they have from that.
  const double root = std::sqrt(1 - std::pow(kSquareDecay, step));
  const kernels::AdamStep adam = {
      kMeanDecay, kSquareDecay, static_cast<float>(rate * root / (1 - std::pow(kMeanDecay, step))),
      static_cast<float>(kAdamEpsilon * root)};

  float* means = memory_.data();
  for (const auto& [values, gradient, units] : entries_) {
    const int64_t count = std::ssize(values);
    if (method_ == Method::kAdam) {
      kernels_.adam(adam, gradient.data(), units.data(), count, means, means + count,
                    values.data());
      means += 2 * count;
      continue;
    }
    for (int64_t i = 0; i < count; ++i) {
      means[i] = adam.mean_decay * means[i] + gradient[i] * units[i];
      values[i] -= rate * units[i] * means[i];
    }
    means += count;
  }
}

float CosineSchedule(int64_t step, int64_t steps, int64_t warm_up) {
  const double rise = std::min(1.0, static_cast<double>(step) / std::max<int64_t>(warm_up, 1));
  return static_cast<float>(rise * (1 + std::cos(std::numbers::pi * (step - 1) / steps)) / 2);
}

}  // namespace octavo::train
