#pragma once

#include <complex>
#include <cstdint>
#include <span>

#include "ops/call.h"

namespace octavo::ops {

// Throws if transforms of this length would take far more than n log n steps.
void CheckFourierLength(int64_t length);

// Discrete Fourier transforms of one length, in doubles and without the inverse's factor.
class FourierTransformer {
 public:
  using Complex = std::complex<double>;

  FourierTransformer(const Call& call, int64_t length, bool inverse);

  // The caller fills one of these, and then calls the function for it.
  std::span<Complex> signal() const { return signal_; }
  std::span<double> real_signal() const { return real_signal_; }
  std::span<const Complex> Transform() const;
  // Gives the first length / 2 + 1 entries.
  std::span<const Complex> TransformReals() const;

 private:
  const bool inverse_;
  std::span<Complex> signal_;
  std::span<double> real_signal_;
  std::span<Complex> spectrum_;
};

}  // namespace octavo::ops
