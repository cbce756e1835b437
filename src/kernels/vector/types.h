#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>
#include <utility>

#include "numerics/lanes.h"
#include "numerics/row_codes.h"

// This folder is compiled once for each instruction set, into the namespace that OCTAVO_SET names.
// Its code must call no function from outside that namespace that the compiler might leave out of
// line, not even std::min: the linker could then pick this set's copy for every CPU.

#define OCTAVO_INLINE inline __attribute__((always_inline))
#define OCTAVO_UNROLL _Pragma("GCC unroll 16")

namespace octavo::kernels::OCTAVO_SET {

inline constexpr int kVectorBytes = OCTAVO_VECTOR_BYTES;
inline constexpr int kLanes = kVectorBytes / 4;

// The compiler's own vectors. Arithmetic, comparisons and ?: work on them lane by lane.
using I8 = int8_t __attribute__((vector_size(kVectorBytes)));
using U8 = uint8_t __attribute__((vector_size(kVectorBytes)));
using I16 = int16_t __attribute__((vector_size(kVectorBytes)));
using U16 = uint16_t __attribute__((vector_size(kVectorBytes)));
using I32 = int32_t __attribute__((vector_size(kVectorBytes)));
using U32 = uint32_t __attribute__((vector_size(kVectorBytes)));
using U64 = uint64_t __attribute__((vector_size(kVectorBytes)));
using F32 = float __attribute__((vector_size(kVectorBytes)));
using ByteBlock = uint8_t __attribute__((vector_size(16)));
using HalfOfFloats = float __attribute__((vector_size(kVectorBytes / 2)));
using F64 = double __attribute__((vector_size(kVectorBytes)));

template <class V>
using LaneOf = std::remove_cvref_t<decltype(V{}[0])>;
template <class V>
inline constexpr int kLanesOf = sizeof(V) / sizeof(LaneOf<V>);

template <class To, class From>
OCTAVO_INLINE To As(From value) {
  return __builtin_bit_cast(To, value);
}

template <class V>
OCTAVO_INLINE V Load(const void* source) {
  V value;
  __builtin_memcpy(&value, source, sizeof value);
  return value;
}

template <class V>
OCTAVO_INLINE void Store(V value, void* target) {
  __builtin_memcpy(target, &value, sizeof value);
}

// Subtracting zero keeps the sign of a float zero, and costs nothing.
template <class V>
OCTAVO_INLINE V Splat(LaneOf<V> value) {
  return value - V{};
}

// These pass a NaN in `a` through.
template <class V>
OCTAVO_INLINE V Min(V a, V b) {
  return b < a ? b : a;
}
template <class V>
OCTAVO_INLINE V Max(V a, V b) {
  return b > a ? b : a;
}
template <class V>
OCTAVO_INLINE V Clamp(V value, V lowest, V highest) {
  return Min(Max(value, lowest), highest);
}

// `values`, but NaN in the lanes where `source` is: a float with all bits set is one.
OCTAVO_INLINE F32 WithNansOf(F32 source, F32 values) {
  // NOLINTNEXTLINE(misc-redundant-expression): only NaN differs from itself.
  return As<F32>(As<I32>(values) | (source != source));
}

// A number of steps that is far past any stored value.
inline constexpr float kFarSteps = 0x1p20F;

OCTAVO_INLINE I32 WrappingAdd(I32 a, I32 b) { return As<I32>(As<U32>(a) + As<U32>(b)); }

// Lane i of the result is lane kSource(i) of `a` followed by `b`.
template <auto kSource, class V, size_t... kIndices>
OCTAVO_INLINE V Rearrange(V a, V b, std::index_sequence<kIndices...> /*lanes*/) {
#ifdef __clang__
  return __builtin_shufflevector(a, b, kSource(kIndices)...);
#else
  return __builtin_shuffle(a, b, V{static_cast<LaneOf<V>>(kSource(kIndices))...});
#endif
}
template <auto kSource, class V>
OCTAVO_INLINE V Rearrange(V a, V b) {
  return Rearrange<kSource>(a, b, std::make_index_sequence<kLanesOf<V>>());
}
template <auto kSource, class V>
OCTAVO_INLINE V Rearrange(V a) {
  return Rearrange<kSource>(a, a);
}

template <int kDistance>
constexpr int LaneAcross(int i) {
  return i ^ kDistance;
}

// Combines the two halves of a vector, and then those of the result, down to one lane.
template <int kDistance = kLanes / 2, class V, class Combine>
OCTAVO_INLINE LaneOf<V> FoldLanes(V values, const Combine& combine) {
  if constexpr (kDistance == 0) {
    return values[0];
  } else {
    const V across = As<V>(Rearrange<LaneAcross<kDistance>>(As<I32>(values)));
    return FoldLanes<kDistance / 2>(combine(values, across), combine);
  }
}

template <class V>
OCTAVO_INLINE LaneOf<V> SumOfLanes(V values) {
  return FoldLanes(values, [](V a, V b) OCTAVO_LANES { return a + b; });
}

template <class V>
OCTAVO_INLINE LaneOf<V> LargestLane(V values) {
  return FoldLanes(values, [](V a, V b) OCTAVO_LANES { return Max(a, b); });
}

// From the bits of float16 numbers. The product corrects the exponent's bias.
OCTAVO_INLINE F32 HalvesToFloats(I32 halves) {
  const I32 widened = (halves & 0x7fff) << 13;
  const I32 magnitude =
      widened >= 0x7c00 << 13 ? widened | 0x7f800000 : As<I32>(As<F32>(widened) * 0x1p112F);
  return As<F32>(As<U32>(magnitude) | As<U32>(halves & 0x8000) << 16);
}

// Calls `tile.operator()<rows>(first)` for all the rows, in tiles of kRows and then of 3, 2 or 1.
template <int kRows, class Tile>
OCTAVO_INLINE void InTiles(int64_t count, const Tile& tile, int64_t first = 0) {
  for (; first + kRows <= count; first += kRows) tile.template operator()<kRows>(first);
  if constexpr (kRows > 1) InTiles<(kRows > 3 ? 3 : kRows - 1)>(count, tile, first);
}

// Two taps of 2 * kLanes channels, in whatever form the set's DotPairs takes.
struct WordPairs {
  I16 first;
  I16 second;
};

}  // namespace octavo::kernels::OCTAVO_SET
