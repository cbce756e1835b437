#pragma once

#include <array>
#include <cstdint>

#include "ops/signal/fourier.h"

namespace octavo::ops {

// Throws if transforms of this length would take far more than n log n steps.
void CheckFourierLength(int64_t length);

// The first `count` numbers of a signal, times a window that may be null.
struct SignalPart {
  const float* numbers;
  int64_t count;
  // 2 for complex numbers.
  int64_t parts;
  const float* window = nullptr;
  // The floats from one number to the next, here and in the result. With 0 they are neighbours.
  int64_t stride = 0;
};

// Discrete Fourier transforms of one length, in doubles. Two are done at a time.
class FourierTransformer {
 public:
  FourierTransformer(const Call& call, const Fourier& fourier, int64_t length);

  // Reads the signal at once. The result is there after Finish.
  void Add(const SignalPart& signal, float* result);
  void Finish();

 private:
  struct Pending {
    float* result = nullptr;
    int64_t stride = 0;
  };

  const Fourier fourier_;
  const int64_t length_;
  // A real signal of even length is transformed as a complex one of half that.
  const bool is_packed_;
  // The two transforms' numbers take turns.
  double* signal_;
  double* spectrum_;
  std::array<Pending, 2> pending_{};
  size_t waiting_ = 0;
};

}  // namespace octavo::ops
