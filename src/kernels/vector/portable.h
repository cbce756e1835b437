#pragma once

// Any CPU: the compiler turns these loops into whatever vectors it has. See simd.h for what each
// operation means.

#include "kernels/output.h"
#include "kernels/product.h"
#include "kernels/vector/interleaved_pairs.h"
#include "kernels/vector/types.h"
#include "numerics/fixed_point.h"

#ifdef __SSE2__
#include <emmintrin.h>
#endif

namespace octavo::kernels::OCTAVO_SET {

inline constexpr int kTileRows = 4;
inline constexpr int kPanelVectors = 2;
inline constexpr int kRegisters = 16;
inline constexpr ByteProducts kByteProducts = ByteProducts::kNone;
inline constexpr int kByteDepth = 4;

template <class V, class Lane>
OCTAVO_INLINE V ByLane(const Lane& lane) {
  V value;
  OCTAVO_UNROLL
  for (int i = 0; i < kLanesOf<V>; ++i) value[i] = lane(i);
  return value;
}

OCTAVO_INLINE F32 MultiplyAdd(F32 sums, F32 a, const F32& b) { return sums + a * b; }
// A double holds the product exactly. Rounding the sum twice can go wrong only where it first lands
// halfway between two floats, and then at least 28 of its bits are zeros.
__attribute__((noinline)) inline F32 FusedMultiplyAdd(F32 sums, F32 a, const F32& b) {
  return ByLane<F32>([&](int i) {
    const double sum = double{a[i]} * b[i] + sums[i];
    const auto rounded = static_cast<float>(sum);
    const bool doubtful = As<uint64_t>(sum) << 36 == 0 && rounded != sum;
    return doubtful ? __builtin_fmaf(a[i], b[i], sums[i]) : rounded;
  });
}
OCTAVO_INLINE I32 RoundHalfEven(F32 steps) {
  constexpr float kRounder = 0x1.8p23F;  // Adding it leaves the nearest integer in the low bits.
  const F32 limited = lanes::AtMost(lanes::AtLeast(steps, -kFarSteps), kFarSteps);
  return As<I32>(As<U32>(limited + kRounder) - As<uint32_t>(kRounder));
}
OCTAVO_INLINE I32 RoundUnlimited(F32 steps) { return RoundHalfEven(steps); }
OCTAVO_INLINE F32 Sqrt(F32 value) {
  return ByLane<F32>([&](int i) { return __builtin_sqrtf(value[i]); });
}

template <class T>
OCTAVO_INLINE I16 LoadWords(const T* source) {
  return ByLane<I16>([&](int i) { return source[i]; });
}
template <class T>
OCTAVO_INLINE I32 LoadLanes(const T* source) {
  return ByLane<I32>([&](int i) { return source[i]; });
}

// Every x86-64 has these four, but compilers do not find them.
#ifdef __SSE2__
OCTAVO_INLINE I32 DotWords(I32 sums, I16 a, const I16& b) {
  return WrappingAdd(sums, As<I32>(_mm_madd_epi16(As<__m128i>(a), As<__m128i>(b))));
}
OCTAVO_INLINE I16 PackWords(I32 a, I32 b) {
  return As<I16>(_mm_packs_epi32(As<__m128i>(a), As<__m128i>(b)));
}
OCTAVO_INLINE I8 PackBytes(I16 a, I16 b) {
  return As<I8>(_mm_packs_epi16(As<__m128i>(a), As<__m128i>(b)));
}
OCTAVO_INLINE I16 AddSaturated(I16 a, I16 b) {
  return As<I16>(_mm_adds_epi16(As<__m128i>(a), As<__m128i>(b)));
}
#else
OCTAVO_INLINE I32 DotWords(I32 sums, I16 a, const I16& b) {
  const auto low = [](I16 words) { return As<I32>(As<U32>(words) << 16) >> 16; };
  const auto high = [](I16 words) { return As<I32>(words) >> 16; };
  return WrappingAdd(sums, WrappingAdd(low(a) * low(b), high(a) * high(b)));
}
OCTAVO_INLINE I16 PackWords(I32 a, I32 b) {
  return ByLane<I16>([&](int i) { return Saturate<int16_t>(i < 4 ? a[i % 4] : b[i % 4]); });
}
OCTAVO_INLINE I8 PackBytes(I16 a, I16 b) {
  return ByLane<I8>([&](int i) { return Saturate<int8_t>(i < 8 ? a[i % 8] : b[i % 8]); });
}
OCTAVO_INLINE I16 AddSaturated(I16 a, I16 b) {
  return ByLane<I16>([&](int i) { return Saturate<int16_t>(a[i] + b[i]); });
}
#endif

inline constexpr uint8_t kWeightFlip = 0;
OCTAVO_INLINE int32_t CodeCorrection(const BlockTerms& block) { return -128 * block.sum; }
OCTAVO_INLINE I32 DotCodes(I32 sums, U8 weights, I8 codes) {
  sums = DotWords(sums, As<I16>(As<U16>(weights) & 0xff), As<I16>(As<U16>(codes) << 8) >> 8);
  return DotWords(sums, As<I16>(As<U16>(weights) >> 8), As<I16>(codes) >> 8);
}
OCTAVO_INLINE I32 DotNibbles(I32 sums, U8 weights, I8 codes) {
  return DotCodes(sums, weights, codes);
}

OCTAVO_INLINE F32 LoadHalves(const std::byte* source) {
  return HalvesToFloats(LoadLanes(reinterpret_cast<const int16_t*>(source)));
}

OCTAVO_INLINE U8 PackUnsignedBytes(I16 a, I16 b) {
  const I16 down = Splat<I16>(INT8_MIN);
  return As<U8>(PackBytes(AddSaturated(a, down), AddSaturated(b, down))) ^ 0x80;
}

OCTAVO_INLINE ByteBlock PickBytes(ByteBlock bytes, ByteBlock places) {
  return ByLane<ByteBlock>([&](int i) { return bytes[places[i] % 16]; }) & As<U8>(places < 16);
}
OCTAVO_INLINE F64 LoadDoubles(const int32_t* source) {
  return ByLane<F64>([&](int i) { return source[i]; });
}

class LookUp {
 public:
  OCTAVO_INLINE explicit LookUp(const uint8_t* table) : table_(table) {}

  OCTAVO_INLINE U8 operator()(U8 bytes) const {
    return ByLane<U8>([&](int i) { return table_[bytes[i]]; });
  }

 private:
  const uint8_t* table_;
};

constexpr int RescaledLane(int i) { return i; }

template <RescaleForm kForm>
class Rescaler {
 public:
  OCTAVO_INLINE Rescaler(I32 mantissas, I32 exponents)
      : mantissas_(mantissas), exponents_(exponents) {}

  // Left out of line, since it is long and gains nothing from its caller.
  __attribute__((noinline)) I32 operator()(I32 values) const {
    return ByLane<I32>([&](int i) {
      if constexpr (kForm == RescaleForm::kRaised) {
        return Rescale(values[i], {mantissas_[i], exponents_[i]});
      }
      const int64_t high = (int64_t{values[i]} * mantissas_[i] + (1 << 30)) >> 31;
      return static_cast<int32_t>(RoundingShift(high, -exponents_[i]));
    });
  }

 private:
  I32 mantissas_;
  I32 exponents_;
};

}  // namespace octavo::kernels::OCTAVO_SET
