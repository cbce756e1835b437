#include "kernels/depthwise.h"

#include "kernels/vector/simd.h"

namespace octavo::kernels::OCTAVO_SET {
namespace {

// Calls `filter(pixel, sums)` for each pixel of the grid.
template <class Sum, class Filter>
OCTAVO_INLINE void ForEachPixel(const Depthwise& task, const Filter& filter) {
  const int64_t column_step = task.column_step;
  const int64_t sum_stride = task.sum_stride;
  auto* sums = static_cast<Sum*>(task.sums);
  for (int64_t y = 0; y < task.rows; ++y) {
    const std::byte* pixel = task.image + y * task.row_step;
    const std::byte* const end = pixel + task.columns * column_step;
    for (; pixel != end; pixel += column_step, sums += sum_stride) filter(pixel, sums);
  }
}

// With kTaps known, offsets and weights stay in registers. With 0, any number of taps works.
template <int kTaps>
class Taps {
 public:
  OCTAVO_INLINE explicit Taps(const Depthwise& task) {
    OCTAVO_UNROLL
    for (int t = 0; t < kTaps; ++t) offsets_[t] = task.taps[t];
  }
  static constexpr int64_t count() { return kTaps; }
  OCTAVO_INLINE int64_t operator[](int64_t t) const { return offsets_[t]; }

 private:
  int64_t offsets_[kTaps];
};

template <>
class Taps<0> {
 public:
  OCTAVO_INLINE explicit Taps(const Depthwise& task)
      : offsets_(task.taps), count_(task.tap_count) {}
  OCTAVO_INLINE int64_t count() const { return count_; }
  OCTAVO_INLINE int64_t operator[](int64_t t) const { return offsets_[t]; }

 private:
  const uint32_t* offsets_;
  int64_t count_;
};

template <int kTaps>
void FilterWords(const Depthwise& task) {
  const Taps<kTaps> taps(task);
  const std::byte* const weights = task.weights;
  const auto* initial = static_cast<const int32_t*>(task.initial);
  const I32 initial_low = Load<I32>(initial);
  const I32 initial_high = Load<I32>(initial + kLanes);
  WordPairs held[kTaps / 2 + 1];
  OCTAVO_UNROLL
  for (int t = 0; t < kTaps; t += 2) held[t / 2] = LoadPairs(weights + t * kVectorBytes);

  ForEachPixel<int32_t>(task, [&](const std::byte* pixel, int32_t* sums) {
    I32 low = initial_low;
    I32 high = initial_high;
    const auto add = [&](int64_t t, I16 a, I16 b) {
      DotPairs(low, high, Pair(a, b),
               kTaps > 0 ? held[t / 2] : LoadPairs(weights + t * kVectorBytes));
    };
    const int64_t last_tap = taps.count() - 1;
    int64_t t = 0;
    _Pragma("GCC unroll 4") for (; t < last_tap; t += 2) {
      add(t, Load<I16>(pixel + taps[t]), Load<I16>(pixel + taps[t + 1]));
    }
    if (t == last_tap) {
      const I16 last = Load<I16>(pixel + taps[t]);
      add(t, last, last);
    }
    Store(low, sums);
    Store(high, sums + kLanes);
  });
}

// The two vectors take turns, so that one filter's weights fit the registers.
template <int kTaps>
void FilterFloats(Depthwise task) {
  const Taps<kTaps> taps(task);
  const F32 lowest = Splat<F32>(task.lowest);
  const F32 highest = Splat<F32>(task.highest);
  for (int half = 0; half < 2; ++half) {
    const std::byte* const weights = task.weights + half * kVectorBytes;
    const F32 initial = Load<F32>(static_cast<const float*>(task.initial) + half * kLanes);
    F32 held[kTaps + 1];
    OCTAVO_UNROLL
    for (int t = 0; t < kTaps; ++t) held[t] = Load<F32>(weights + 2 * t * kVectorBytes);

    ForEachPixel<float>(task, [&](const std::byte* pixel, float* sums) {
      F32 sum = initial;
      const int64_t count = taps.count();
      _Pragma("GCC unroll 9") for (int64_t t = 0; t < count; ++t) {
        const F32 weight = kTaps > 0 ? held[t] : Load<F32>(weights + 2 * t * kVectorBytes);
        sum = MultiplyAdd(sum, Load<F32>(pixel + taps[t]), weight);
      }
      Store(Clamp(sum, lowest, highest), sums);
    });
    task.image += kVectorBytes;
    task.sums = static_cast<float*>(task.sums) + kLanes;
  }
}

void Words(const Depthwise& task) {
  task.tap_count == 9 ? FilterWords<9>(task) : FilterWords<0>(task);
}

void Floats(const Depthwise& task) {
  task.tap_count == 9 ? FilterFloats<9>(task) : FilterFloats<0>(task);
}

}  // namespace

extern constexpr DepthwiseKernels kDepthwise = {Floats, Words};

}  // namespace octavo::kernels::OCTAVO_SET
