#include "gradients/rules/stretch.h"

#include <numeric>

namespace octavo::gradients {

const float* Stretch::Expanded(const Frame& frame, const float* small) const {
  if (changes_nothing_) return small;
  float* large = frame.Scratch<float>(count_).data();
  AddExpanded(1, small, large);
  return large;
}

void Stretch::AddExpanded(float factor, const float* small, float* large) const {
  const int64_t length = broadcast_.run_length();
  broadcast_.ForEachRun([&](const ops::Broadcast::Run& run) {
    const float* values = small + run.operands[0];
    float* sums = large + run.result;
    if (broadcast_.step(0) != 0) return kernels_.add_multiple(factor, values, length, sums);
    const float term = factor * values[0];
    for (int64_t i = 0; i < length; ++i) sums[i] += term;
  });
}

void Stretch::AddReduced(float factor, const float* large, float* small) const {
  const int64_t length = broadcast_.run_length();
  broadcast_.ForEachRun([&](const ops::Broadcast::Run& run) {
    const float* values = large + run.result;
    float* sums = small + run.operands[0];
    if (broadcast_.step(0) != 0) return kernels_.add_multiple(factor, values, length, sums);
    sums[0] += factor * std::reduce(values, values + length);
  });
}

}  // namespace octavo::gradients
