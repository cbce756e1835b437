#include "ops/signal/transformer.h"

#include <algorithm>
#include <cmath>
#include <kissfft/kissfft.hh>
#include <map>
#include <utility>

#include "base/error.h"
#include "base/interruption.h"

namespace octavo::ops {
namespace {

// A number of each of two transforms. The library takes it for its scalar, and then works on whole
// vectors, which is several times as fast as on one transform's complex numbers.
struct Twin {
  using Vector = double __attribute__((vector_size(16)));

  Twin() = default;
  // NOLINTBEGIN(google-explicit-constructor,readability-identifier-naming): as the library needs.
  Twin(double number) : lanes{number, number} {}
  Twin(Vector both) : lanes(both) {}
  // For the angles of the plan, which are the same in both.
  operator double() const { return lanes[0]; }
  friend Twin cos(Twin angle) { return std::cos(angle.lanes[0]); }
  friend Twin sin(Twin angle) { return std::sin(angle.lanes[0]); }
  friend Twin exp(Twin power) { return std::exp(power.lanes[0]); }
  // NOLINTEND(google-explicit-constructor,readability-identifier-naming)

  Twin operator-() const { return -lanes; }
  Twin operator+(Twin other) const { return lanes + other.lanes; }
  Twin operator-(Twin other) const { return lanes - other.lanes; }
  Twin operator*(Twin other) const { return lanes * other.lanes; }
  Twin& operator+=(Twin other) { return *this = *this + other; }
  Twin& operator-=(Twin other) { return *this = *this - other; }
  Twin& operator*=(Twin other) { return *this = *this * other; }

  Vector lanes{};
};

using Plan = kissfft<Twin>;

// A plan takes as long to make as several transforms, and a streaming model has one in each run.
const Plan& PlanFor(size_t length, bool inverse) {
  constexpr size_t kMostPlans = 8;
  thread_local std::map<std::pair<size_t, bool>, Plan> plans;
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

FourierTransformer::FourierTransformer(const Call& call, const Fourier& fourier, int64_t length)
    : fourier_(fourier),
      length_(length),
      is_packed_(fourier.one_sided && !fourier.inverse && length % 2 == 0),
      signal_(call.Scratch<double>(4 * length).data()),
      spectrum_(call.Scratch<double>(4 * length).data()) {}

void FourierTransformer::Add(const SignalPart& signal, float* result) {
  const bool mirrors = fourier_.one_sided && fourier_.inverse;
  const int64_t count = std::min(signal.count, mirrors ? length_ / 2 + 1 : length_);
  const int64_t stride = signal.stride > 0 ? signal.stride : signal.parts;
  const int64_t parts = is_packed_ ? 1 : 2;
  for (int64_t part = 0; part < parts; ++part) {
    double* own = signal_ + 2 * part + waiting_;
    const int64_t given = part < signal.parts ? count : 0;
    for (int64_t i = 0; i < given; ++i) {
      const float number = signal.numbers[i * stride + part];
      own[2 * parts * i] = signal.window == nullptr ? number : number * signal.window[i];
    }
    for (int64_t i = given; i < length_; ++i) own[2 * parts * i] = 0;
    for (int64_t i = length_ / 2 + 1; i < length_ && mirrors; ++i)
      own[4 * i] = (part == 0 ? 1 : -1) * own[4 * (length_ - i)];
  }
  pending_[waiting_++] = {result, signal.stride};
  if (waiting_ == pending_.size()) Finish();
}

void FourierTransformer::Finish() {
  if (waiting_ == 0) return;
  Interruption::Check();
  auto* spectrum = reinterpret_cast<Plan::cpx_t*>(spectrum_);
  if (is_packed_) {
    PlanFor(length_ / 2, false).transform_real(reinterpret_cast<const Twin*>(signal_), spectrum);
    // The first and the last entry are real, and come as one.
    spectrum[length_ / 2] = spectrum[0].imag();
    spectrum[0] = spectrum[0].real();
  } else {
    PlanFor(length_, fourier_.inverse)
        .transform(reinterpret_cast<const Plan::cpx_t*>(signal_), spectrum);
  }
  const int64_t entries = fourier_.one_sided && !fourier_.inverse ? length_ / 2 + 1 : length_;
  const int64_t parts = fourier_.one_sided && fourier_.inverse ? 1 : 2;
  const double factor = fourier_.inverse ? 1 / static_cast<double>(length_) : 1;
  for (size_t lane = 0; lane < waiting_; ++lane) {
    float* result = pending_[lane].result;
    const int64_t stride = pending_[lane].stride > 0 ? pending_[lane].stride : parts;
    for (int64_t entry = 0; entry < entries; ++entry, result += stride) {
      result[0] = static_cast<float>(spectrum_[4 * entry + lane] * factor);
      if (parts == 2) result[1] = static_cast<float>(spectrum_[4 * entry + 2 + lane] * factor);
    }
  }
  waiting_ = 0;
}

}  // namespace octavo::ops
