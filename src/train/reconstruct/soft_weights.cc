#include "train/reconstruct/soft_weights.h"

#include <algorithm>
#include <cmath>

namespace octavo::train {
namespace {

// Exact for codes, and vectorized on every CPU, unlike std::nearbyint.
float NearestCode(float code) {
  constexpr float kDropsFraction = 0x1.8p23F;
  return code + kDropsFraction - kDropsFraction;
}

}  // namespace

template <class Work>
void SoftWeights::ForEachWeight(const Work& work) const {
  std::vector<float> steps(log_steps_.size());
  std::ranges::transform(log_steps_, steps.begin(), StepOf);
  for (size_t begin = 0, channel = 0; begin < codes_.size(); begin += stretch_) {
    const float step = steps[channel];
    for (size_t index = begin; index < begin + stretch_; ++index) work(index, channel, step);
    if (++channel == steps.size()) channel = 0;
  }
}

SoftWeights::SoftWeights(const Value& weights, std::span<const float> log_steps,
                         const LearnedGrid& grid)
    : grid_(grid),
      stretch_(grid.Stretch(weights.type.shape, std::ssize(log_steps))),
      codes_(weights.type.shape.count()),
      log_steps_(log_steps.begin(), log_steps.end()),
      code_gradient_(codes_.size()),
      step_gradient_(log_steps.size()) {
  const std::span<const float> reals = weights.values<float>();
  ForEachWeight(
      [&](size_t index, size_t /*channel*/, float step) { codes_[index] = reals[index] / step; });
  Pull(0);
}

void SoftWeights::AddTo(Optimizer& optimizer, float code_rate, float step_rate) {
  optimizer.Add(codes_, code_gradient_, {&code_rate, 1});
  optimizer.Add(log_steps_, step_gradient_, {&step_rate, 1});
}

void SoftWeights::Write(std::span<float> weights) const {
  ForEachWeight(
      [&](size_t index, size_t /*channel*/, float step) { weights[index] = codes_[index] * step; });
}

void SoftWeights::TakeGradient(std::span<const float> of_weights) {
  std::ranges::fill(step_gradient_, 0);
  ForEachWeight([&](size_t index, size_t channel, float step) {
    code_gradient_[index] = settled_ ? 0 : of_weights[index] * step;
    step_gradient_[channel] += of_weights[index] * step * codes_[index];
  });
}

// The pull fades towards the midpoint of two codes, where the loss alone should decide.
void SoftWeights::Pull(float distance) {
  const auto lowest = static_cast<float>(grid_.lowest);
  const auto highest = static_cast<float>(grid_.highest);
  for (float& code : codes_) {
    const float held = std::min(std::max(code, lowest), highest);
    const float gap = NearestCode(held) - held;
    const float reach = settled_ ? 1 : distance * (1 - 2 * std::abs(gap));
    code = held + std::min(std::max(gap, -reach), reach);
  }
}

void SoftWeights::Settle() {
  settled_ = true;
  Pull(0);
}

}  // namespace octavo::train
