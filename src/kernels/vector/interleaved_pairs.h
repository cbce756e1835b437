#pragma once

#include "kernels/vector/types.h"

// Depthwise taps, for sets whose DotWords is their best 16-bit multiplication.
namespace octavo::kernels::OCTAVO_SET {

OCTAVO_INLINE I32 DotWords(I32 sums, I16 a, const I16& b);

template <int kHalf>
constexpr int InterleavedWord(int i) {
  return i / 8 * 8 + kHalf * 4 + i % 8 / 2 + i % 2 * kLanesOf<I16>;
}

OCTAVO_INLINE WordPairs Pair(I16 a, I16 b) {
  return {Rearrange<InterleavedWord<0>>(a, b), Rearrange<InterleavedWord<1>>(a, b)};
}

OCTAVO_INLINE WordPairs LoadPairs(const std::byte* weights) {
  return {Load<I16>(weights), Load<I16>(weights + kVectorBytes)};
}

OCTAVO_INLINE void DotPairs(I32& low, I32& high, WordPairs a, WordPairs b) {
  low = DotWords(low, a.first, b.first);
  high = DotWords(high, a.second, b.second);
}

}  // namespace octavo::kernels::OCTAVO_SET
