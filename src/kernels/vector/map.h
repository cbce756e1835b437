#pragma once

#include "kernels/vector/simd.h"

// Loops over contiguous elements, of any count.
namespace octavo::kernels::OCTAVO_SET {

// Stores `compute(a, b)`, one vector of results at a time. The last, partial one works on copies.
template <class Out, class In, class Compute>
OCTAVO_INLINE void Map(const In* a, const In* b, int64_t count, Out* output,
                       const Compute& compute) {
  constexpr int64_t kWidth = kVectorBytes / sizeof(Out);
  const int64_t rest = count % kWidth;
  const auto run = [&](const In* x, const In* y, int64_t size, Out* results) {
    for (int64_t i = 0; i < size; i += kWidth) Store(compute(x + i, y + i), results + i);
  };
  In last_a[kWidth] = {};
  In last_b[kWidth] = {};
  Out last[kWidth];
  // Two turns of one loop, so that `compute` is compiled only once.
  const int turns = rest > 0 ? 2 : 1;
  for (int turn = 0; turn < turns; ++turn) {
    if (turn == 1) {
      __builtin_memcpy(last_a, a + count - rest, rest * sizeof(In));
      __builtin_memcpy(last_b, b + count - rest, rest * sizeof(In));
    }
    run(turn == 0 ? a : last_a, turn == 0 ? b : last_b, turn == 0 ? count - rest : kWidth,
        turn == 0 ? output : last);
  }
  if (rest > 0) __builtin_memcpy(output + count - rest, last, rest * sizeof(Out));
}

// Map for results of type T, from a function that gives kLanes of them before their zero point.
template <class T, class In, class Compute>
OCTAVO_INLINE void MapToStored(const In* a, const In* b, int64_t count, const StoredRange& range,
                               void* output, const Compute& compute) {
  if constexpr (sizeof(T) == 1) {
    const ByteNarrower<> narrower(range);
    Map(a, b, count, static_cast<T*>(output), [&](const In* x, const In* y) {
      I32 parts[4];
      OCTAVO_UNROLL
      for (int i = 0; i < 4; ++i) parts[i] = compute(x + i * kLanes, y + i * kLanes);
      return narrower.Narrow(parts[0], parts[1], parts[2], parts[3]);
    });
  } else {
    const I32 lowest = Splat<I32>(range.lowest - range.zero_point);
    const I32 highest = Splat<I32>(range.highest - range.zero_point);
    const I32 zero_point = Splat<I32>(range.zero_point);
    Map(a, b, count, static_cast<T*>(output), [&](const In* x, const In* y) {
      const I16 words =
          PackWords(Clamp(compute(x, y), lowest, highest) + zero_point,
                    Clamp(compute(x + kLanes, y + kLanes), lowest, highest) + zero_point);
      return Rearrange<PackedWordGroup>(As<I32>(words));
    });
  }
}

}  // namespace octavo::kernels::OCTAVO_SET
