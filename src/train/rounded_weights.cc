#include "train/rounded_weights.h"

#include <algorithm>

namespace octavo::train {

RoundedWeights::RoundedWeights(Engine& engine, const SimulatedLayer& layer, const Shape& shape,
                               const kernels::TrainingKernels& kernels)
    : weights_(engine.values(layer.weights)),
      gradient_(engine.gradient(layer.weights)),
      log_steps_(engine.values(layer.log_steps)),
      log_step_gradient_(engine.gradient(layer.log_steps)),
      grid_(layer.grid),
      stretch_(grid_.Stretch(shape, std::ssize(log_steps_))),
      kernels_(kernels),
      former_steps_(log_steps_.size()) {}

void RoundedWeights::BeforeUpdate() {
  std::ranges::transform(log_steps_, former_steps_.begin(), StepOf);
  for (size_t start = 0; start < weights_.size(); start += stretch_) {
    log_step_gradient_[start / stretch_ % log_steps_.size()] +=
        kernels_.dot(&gradient_[start], &weights_[start], stretch_);
  }
}

void RoundedWeights::AfterUpdate(float pull, std::span<const float> sizes) {
  std::vector<float> steps(log_steps_.size());
  std::ranges::transform(log_steps_, steps.begin(), StepOf);
  std::vector<float> rounded(weights_.size());
  for (size_t start = 0; start < weights_.size(); start += stretch_) {
    const size_t channel = start / stretch_ % steps.size();
    float* weights = &weights_[start];
    kernels_.add_multiple(steps[channel] / former_steps_[channel] - 1, weights, stretch_, weights);
    kernels_.round_to_steps(
        {steps[channel], static_cast<float>(grid_.lowest), static_cast<float>(grid_.highest)},
        weights, stretch_, &rounded[start]);
  }
  for (size_t i = 0; i < sizes.size(); ++i) {
    weights_[i] -= (weights_[i] - rounded[i]) * std::min(pull * sizes[i], 1.0F);
  }
}

}  // namespace octavo::train
