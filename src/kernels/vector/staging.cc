#include "kernels/staging.h"

#include "kernels/vector/simd.h"

namespace octavo::kernels::OCTAVO_SET {
namespace {

// Calls `vector` for blocks of kWidth elements. The last one overlaps the one before it.
template <int64_t kWidth, class Vector, class Scalar>
OCTAVO_INLINE void Convert(int64_t count, const Vector& vector, const Scalar& scalar) {
  if (count < kWidth) {
    for (int64_t i = 0; i < count; ++i) scalar(i);
    return;
  }
  int64_t i = 0;
  for (; i + 4 * kWidth <= count; i += 4 * kWidth) {
    OCTAVO_UNROLL
    for (int part = 0; part < 4; ++part) vector(i + part * kWidth);
  }
  for (; i < count; i += kWidth) vector(Min(i, count - kWidth));
}

void Flip(const uint8_t* input, int64_t count, uint8_t flip, uint8_t* output) {
  Convert<kVectorBytes>(
      count, [=](int64_t i) { Store(Load<U8>(input + i) ^ flip, output + i); },
      [=](int64_t i) { output[i] = input[i] ^ flip; });
}

template <class T>
void Widen(const T* input, int64_t count, int16_t zero_point, int16_t* output) {
  Convert<kLanesOf<I16>>(
      count, [=](int64_t i) { Store(LoadWords(input + i) - zero_point, output + i); },
      [=](int64_t i) { output[i] = static_cast<int16_t>(input[i] - zero_point); });
}

}  // namespace

extern constexpr StagingKernels kStaging = {Flip, Widen<int8_t>, Widen<uint8_t>};

}  // namespace octavo::kernels::OCTAVO_SET
