#include "ops/signal/transformer.h"

#include <kissfft/kissfft.hh>

#include <algorithm>
#include <map>
#include <utility>

#include "base/error.h"
#include "base/interruption.h"

namespace octavo::ops {
namespace {

// A plan takes as long to make as several transforms, and a streaming model has one in each run.
const kissfft<double>& PlanFor(size_t length, bool inverse) {
  constexpr size_t kMostPlans = 8;
  thread_local std::map<std::pair<size_t, bool>, kissfft<double>> plans;
  if (plans.size() == kMostPlans && !plans.contains({length, inverse})) plans.clear();
  return plans.try_emplace({length, inverse}, length, inverse).first->second;
}

}  // namespace

void CheckFourierLength(int64_t length) {
  constexpr int64_t kLongest = 1 << 22;
  constexpr int64_t kLargestFactor = 4096;
  if (length < 1 || length > kLongest)
    Fail("the transform has length {}, but must have 1 to {}", length, kLongest);
  int64_t rest = length;
  for (int64_t factor = 2; factor <= kLargestFactor && rest > kLargestFactor; ++factor) {
    while (rest % factor == 0) rest /= factor;
  }
  if (rest > kLargestFactor) {
    Fail("the transform's length, {}, has a prime factor above the limit of {}. Pad the signal",
         length, kLargestFactor);
  }
}

FourierTransformer::FourierTransformer(const Call& call, int64_t length, bool inverse)
    : inverse_(inverse),
      signal_(call.Scratch<Complex>(length)),
      real_signal_(call.Scratch<double>(length)),
      spectrum_(call.Scratch<Complex>(length)) {}

std::span<const FourierTransformer::Complex> FourierTransformer::Transform() const {
  Interruption::Check();
  PlanFor(signal_.size(), inverse_).transform(signal_.data(), spectrum_.data());
  return spectrum_;
}

std::span<const FourierTransformer::Complex> FourierTransformer::TransformReals() const {
  const size_t half = signal_.size() / 2;
  if (signal_.size() % 2 != 0 || inverse_) {
    std::ranges::copy(real_signal_, signal_.begin());
    return Transform().first(half + 1);
  }
  Interruption::Check();
  PlanFor(half, false).transform_real(real_signal_.data(), spectrum_.data());
  // The first and the last entry are real, and come as one.
  spectrum_[half] = spectrum_[0].imag();
  spectrum_[0].imag(0);
  return spectrum_.first(half + 1);
}

}  // namespace octavo::ops
