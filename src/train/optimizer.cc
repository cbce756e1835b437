#include "train/optimizer.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "gradients/operation.h"

namespace octavo::train {
namespace {

constexpr double kMeanDecay = 0.9;
constexpr double kSquareDecay = 0.999;
constexpr double kAdamEpsilon = 1e-8;

}  // namespace

Optimizer::Optimizer(Method method, const RunOptions& options)
    : method_(method), kernels_(gradients::TrainingKernelSet(options.kernels)) {}

void Optimizer::Add(std::span<float> values, std::span<const float> gradient,
                    std::span<const float> units) {
  Entry& entry =
      entries_.emplace_back(Entry{values, gradient, {units.begin(), units.end()}, memory_.size()});
  if (units.size() == 1) entry.units.assign(values.size(), units[0]);
  memory_.resize(memory_.size() + values.size() * (method_ == Method::kAdam ? 2 : 1));
}

void Optimizer::Update(int64_t step, float rate) {
  // Both averages start from zero. This undoes the bias that they have from that.
  const double root = std::sqrt(1 - std::pow(kSquareDecay, step));
  const kernels::AdamStep adam = {
      kMeanDecay, kSquareDecay, static_cast<float>(rate * root / (1 - std::pow(kMeanDecay, step))),
      static_cast<float>(kAdamEpsilon * root)};

  for (const auto& [values, gradient, units, start] : entries_) {
    float* means = memory_.data() + start;
    const int64_t count = std::ssize(values);
    if (method_ == Method::kAdam) {
      kernels_.training.adam(adam, gradient.data(), units.data(), count, means, means + count,
                             values.data());
      continue;
    }
    for (int64_t i = 0; i < count; ++i) {
      means[i] = adam.mean_decay * means[i] + gradient[i] * units[i];
      values[i] -= rate * units[i] * means[i];
    }
  }
}

std::vector<float> Optimizer::GradientSizes(size_t index, int64_t step) const {
  if (method_ != Method::kAdam) return {};
  const Entry& entry = entries_[index];
  const int64_t count = std::ssize(entry.values);
  std::vector<float> sizes(count);
  kernels_.training.add_multiple(1 / (1 - std::pow(kSquareDecay, step)),
                                 &memory_[entry.start + count], count, sizes.data());
  kernels_.elementwise.unary_floats(kernels::UnaryOp::kSqrt, sizes.data(), count, 0, INFINITY,
                                    sizes.data());
  return sizes;
}

std::span<float> Optimizer::MemoryOf(const void* values) {
  const auto entry = std::ranges::find_if(
      entries_, [&](const Entry& added) { return added.values.data() == values; });
  if (entry == entries_.end()) return {};
  const size_t end = entry + 1 == entries_.end() ? memory_.size() : entry[1].start;
  return std::span(memory_).subspan(entry->start, end - entry->start);
}

float CosineSchedule(int64_t step, int64_t steps, int64_t warm_up) {
  const double rise = std::min(1.0, static_cast<double>(step) / std::max<int64_t>(warm_up, 1));
  return static_cast<float>(rise * (1 + std::cos(std::numbers::pi * (step - 1) / steps)) / 2);
}

}  // namespace octavo::train
