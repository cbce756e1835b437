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

template <class T>
OCTAVO_INLINE I16 LoadTap(const std::byte* cell) {
  if constexpr (sizeof(T) == 2) {
    return Load<I16>(cell);
  } else {
    return LoadWords(reinterpret_cast<const T*>(cell));
  }
}

template <int kVector>
constexpr int PositionOfPaired(int i) {
  const int channel = kVector * kLanes + i;
  return channel % 8 / 4 * kLanes + channel / 8 * 4 + channel % 4;
}

struct PairedSums {
  I32 low;
  I32 high;

  static OCTAVO_INLINE PairedSums From(const void* source) {
    return {Load<I32>(source), Load<I32>(static_cast<const int32_t*>(source) + kLanes)};
  }
  OCTAVO_INLINE PairedSums Plus(WordPairs taps, WordPairs weights) const {
    PairedSums sums = *this;
    DotPairs(sums.low, sums.high, taps, weights);
    return sums;
  }
  OCTAVO_INLINE void StoreTo(int32_t* target, bool paired) const {
    if (paired) {
      Store(low, target);
      Store(high, target + kLanes);
    } else {
      Store(Rearrange<PositionOfPaired<0>>(low, high), target);
      Store(Rearrange<PositionOfPaired<1>>(low, high), target + kLanes);
    }
  }
};

OCTAVO_INLINE WordPairs WeightsOfPair(const std::byte* weights, int64_t pair) {
  return LoadPairs(weights + 2 * pair * kVectorBytes);
}

template <class T, int kTaps>
void FilterIntegers(const Depthwise& task) {
  const Taps<kTaps> taps(task);
  const std::byte* const weights = task.weights;
  const PairedSums initial = PairedSums::From(task.initial);
  const bool paired = task.paired;
  WordPairs held[kTaps / 2 + 1];
  OCTAVO_UNROLL
  for (int t = 0; t < kTaps; t += 2) held[t / 2] = WeightsOfPair(weights, t / 2);

  ForEachPixel<int32_t>(task, [&](const std::byte* pixel, int32_t* output) {
    PairedSums sums = initial;
    const auto add = [&](int64_t t, I16 a, I16 b) {
      sums = sums.Plus(Pair(a, b), kTaps > 0 ? held[t / 2] : WeightsOfPair(weights, t / 2));
    };
    const int64_t last_tap = taps.count() - 1;
    int64_t t = 0;
    _Pragma("GCC unroll 4") for (; t < last_tap; t += 2) {
      add(t, LoadTap<T>(pixel + taps[t]), LoadTap<T>(pixel + taps[t + 1]));
    }
    if (t == last_tap) {
      const I16 last = LoadTap<T>(pixel + taps[t]);
      add(t, last, last);
    }
    sums.StoreTo(output, paired);
  });
}

// Each new column's upper two cells make one pair, and its bottom cell another with the one before
// it. Those also start the sums of the pixels ahead.
template <class T, int kSlide>
void SlideIntegers(const Depthwise& task) {
  const int64_t down = task.taps[1];
  const int64_t right = task.taps[2];
  const WordPairs left_weights = WeightsOfPair(task.weights, 0);
  const WordPairs middle_weights = WeightsOfPair(task.weights, 1);
  const WordPairs right_weights = WeightsOfPair(task.weights, 2);
  const WordPairs bottom_weights = WeightsOfPair(task.weights, 3);
  const WordPairs corner_weights = WeightsOfPair(task.weights, 4);
  const PairedSums initial = PairedSums::From(task.initial);
  const bool paired = task.paired;
  const auto upper = [down](const std::byte* cell) {
    return Pair(LoadTap<T>(cell), LoadTap<T>(cell + down));
  };
  const auto bottom = [down](const std::byte* cell) { return LoadTap<T>(cell + 2 * down); };
  const auto start = [&](WordPairs uppers, WordPairs bottoms) {
    return initial.Plus(uppers, left_weights).Plus(bottoms, corner_weights);
  };

  const int64_t sum_stride = task.sum_stride;
  auto* output = static_cast<int32_t*>(task.sums);
  for (int64_t y = 0; y < task.rows; ++y) {
    const std::byte* cell = task.image + y * task.row_step;
    I16 before = bottom(cell);
    PairedSums current = start(upper(cell), Pair(before, before));
    PairedSums ahead{};
    if constexpr (kSlide == 1) {
      cell += right;
      before = bottom(cell);
      current = current.Plus(upper(cell), middle_weights);
      ahead = start(upper(cell), Pair(before, before));
    }
    for (int64_t x = task.columns; x > 0; --x, output += sum_stride) {
      if constexpr (kSlide == 2) {
        cell += right;
        before = bottom(cell);
        current = current.Plus(upper(cell), middle_weights);
      }
      cell += right;
      const WordPairs uppers = upper(cell);
      const I16 corner = bottom(cell);
      const WordPairs bottoms = Pair(before, corner);
      current.Plus(uppers, right_weights).Plus(bottoms, bottom_weights).StoreTo(output, paired);
      if constexpr (kSlide == 1) {
        current = ahead.Plus(uppers, middle_weights);
        ahead = start(uppers, bottoms);
        before = corner;
      } else {
        current = start(uppers, bottoms);
      }
    }
  }
}

// The two vectors take turns, so that one filter's weights fit the registers.
template <int kTaps, F32 (*kMultiplyAdd)(F32, F32, const F32&)>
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
        sum = kMultiplyAdd(sum, Load<F32>(pixel + taps[t]), weight);
      }
      Store(Clamp(sum, lowest, highest), sums);
    });
    task.image += kVectorBytes;
    task.sums = static_cast<float*>(task.sums) + kLanes;
  }
}

template <class T>
void IntegerFilter(const Depthwise& task) {
  if (task.slide == 1) return SlideIntegers<T, 1>(task);
  if (task.slide == 2) return SlideIntegers<T, 2>(task);
  task.tap_count == 9 ? FilterIntegers<T, 9>(task) : FilterIntegers<T, 0>(task);
}

template <F32 (*kMultiplyAdd)(F32, F32, const F32&)>
void FloatFilter(const Depthwise& task) {
  task.tap_count == 9 ? FilterFloats<9, kMultiplyAdd>(task) : FilterFloats<0, kMultiplyAdd>(task);
}

}  // namespace

extern constexpr DepthwiseKernels kDepthwise = {FloatFilter<MultiplyAdd>,
                                                FloatFilter<FusedMultiplyAdd>,
                                                IntegerFilter<int8_t>, IntegerFilter<int16_t>};

}  // namespace octavo::kernels::OCTAVO_SET
