#include "kernels/pooling.h"

#include "kernels/vector/simd.h"
#include "numerics/repeatable.h"

namespace octavo::kernels::OCTAVO_SET {
namespace {

template <class T>
OCTAVO_INLINE auto LoadCells(const T* cells) {
  if constexpr (std::is_same_v<T, float>) {
    return Load<F32>(cells);
  } else {
    return LoadLanes(cells);
  }
}

template <class Out, class V>
OCTAVO_INLINE void StoreCells(V values, Out* output) {
  if constexpr (sizeof(Out) == sizeof(LaneOf<V>)) {
    Store(values, output);
  } else {
    typedef Out Narrow __attribute__((vector_size(kLanes * sizeof(Out))));
    Store(__builtin_convertvector(values, Narrow), output);
  }
}

// Folds `combine` over the patch for kVectors vectors of channels, starting at `channel`.
template <int kVectors, class T, class V, class Out, class Loader, class Combine, class Finish>
OCTAVO_INLINE void ReduceChannels(const Patch& patch, int64_t channel, V initial, Out* output,
                                  const Loader& load, const Combine& combine,
                                  const Finish& finish) {
  V totals[kVectors];
  OCTAVO_UNROLL
  for (V& total : totals) total = initial;
  for (int64_t y = 0; y < patch.rows; ++y) {
    const T* cells = static_cast<const T*>(patch.cells) + y * patch.row_stride + channel;
    for (int64_t x = 0; x < patch.columns; ++x) {
      OCTAVO_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        totals[v] = combine(totals[v], load(cells + x * patch.column_stride + v * kLanes), x);
      }
    }
  }
  OCTAVO_UNROLL
  for (int v = 0; v < kVectors; ++v) StoreCells(finish(totals[v]), output + v * kLanes);
}

template <class T, class V, class Out, class Combine, class Finish>
OCTAVO_INLINE void Reduce(const Patch& patch, V initial, Out* output, const Combine& combine,
                          const Finish& finish) {
  const int64_t channels = patch.channels;
  if (channels < kLanes) {
    const auto load_few = [channels](const T* cells) {
      V few{};
      for (int64_t c = 0; c < channels; ++c) few[c] = cells[c];
      return few;
    };
    Out results[kLanes];
    ReduceChannels<1, T>(patch, 0, initial, results, load_few, combine, finish);
    __builtin_memcpy(output, results, channels * sizeof(Out));
    return;
  }
  const auto load = [](const T* cells) { return LoadCells(cells); };
  int64_t c = 0;
  for (; c + 4 * kLanes <= channels; c += 4 * kLanes) {
    ReduceChannels<4, T>(patch, c, initial, output + c, load, combine, finish);
  }
  for (; c < channels; c += kLanes) {
    const int64_t start = Min(c, channels - kLanes);
    ReduceChannels<1, T>(patch, start, initial, output + start, load, combine, finish);
  }
}

constexpr auto kSum = [](auto total, auto cells, int64_t /*column*/) { return total + cells; };

// Adds the cells in their order, as doubles.
void AverageManyFloats(const Patch& patch, float lowest, float highest, float* output) {
  using Doubles = double __attribute__((vector_size(kLanes * sizeof(double))));
  constexpr int64_t kMostChannels = 256;
  const auto count = static_cast<double>(patch.rows * patch.columns);
  for (int64_t first = 0; first < patch.channels; first += kMostChannels) {
    const int64_t vectors = Min(patch.channels - first, kMostChannels) / kLanes;
    const int64_t rest = Min(patch.channels - first, kMostChannels) % kLanes;
    Doubles sums[kMostChannels / kLanes] = {};
    double last_sums[kLanes] = {};
    for (int64_t y = 0; y < patch.rows; ++y) {
      for (int64_t x = 0; x < patch.columns; ++x) {
        const float* cells = static_cast<const float*>(patch.cells) + y * patch.row_stride +
                             x * patch.column_stride + first;
        for (int64_t v = 0; v < vectors; ++v, cells += kLanes) {
          sums[v] += __builtin_convertvector(Load<F32>(cells), Doubles);
        }
        for (int64_t c = 0; c < rest; ++c) last_sums[c] += cells[c];
      }
    }
    for (int64_t c = 0; c < vectors * kLanes + rest; ++c) {
      const double sum =
          c < vectors * kLanes ? sums[c / kLanes][c % kLanes] : last_sums[c % kLanes];
      output[first + c] = Clamp(static_cast<float>(sum / count), lowest, highest);
    }
  }
}

void AverageFloats(const Patch& patch, float lowest, float highest, float* output) {
  if (patch.rows * patch.columns > kLongestFloatSum) {
    return AverageManyFloats(patch, lowest, highest, output);
  }
  const auto count = static_cast<float>(patch.rows * patch.columns);
  Reduce<float>(patch, F32{}, output, kSum, [=](F32 sums) {
    return Clamp(sums / count, Splat<F32>(lowest), Splat<F32>(highest));
  });
}

void LargestFloats(const Patch& patch, float lowest, float highest, float* output) {
  const auto larger = [](F32 largest, F32 cells, int64_t /*column*/) {
    return WithNansOf(cells, Max(largest, cells));
  };
  Reduce<float>(patch, Splat<F32>(Max(lowest, -__FLT_MAX__)), output, larger,
                [=](F32 largest) { return Min(largest, Splat<F32>(highest)); });
}

void AverageStored(const Patch& patch, Element element, int32_t lowest, int32_t highest,
                   void* output) {
  const auto count = static_cast<int32_t>(patch.rows * patch.columns);
  const auto average = [=](I32 sums) {
    const I32 nudged = sums + (sums > 0 ? Splat<I32>(count / 2) : Splat<I32>(-count / 2));
    const F32 quotient = __builtin_convertvector(nudged, F32) / static_cast<float>(count);
    return Clamp(__builtin_convertvector(quotient, I32), Splat<I32>(lowest), Splat<I32>(highest));
  };
  WithElement(element,
              [&]<class T>() { Reduce<T>(patch, I32{}, static_cast<T*>(output), kSum, average); });
}

template <class T, class V>
void LargestCodes(const Patch& patch, T lowest, T highest, T* output) {
  constexpr int kWidth = kLanesOf<V>;
  const auto* cells = static_cast<const T*>(patch.cells);
  const int64_t channels = patch.channels;
  const int64_t stride = patch.column_stride;
  const int64_t end = patch.columns * stride;
  const auto largest_at = [&]<class Part>(int64_t c, Part largest, Part limit) OCTAVO_LANES {
    for (int64_t at = 0; at < end; at += stride) largest = Max(largest, Load<Part>(cells + c + at));
    Store(Min(largest, limit), output + c);
  };
  for (int64_t c = 0; c < channels; c += channels < kWidth ? 1 : kWidth) {
    channels < kWidth ? largest_at(c, lowest, highest)
                      : largest_at(Min(c, channels - kWidth), Splat<V>(lowest), Splat<V>(highest));
  }
}

void LargestStored(const Patch& patch, Element element, int32_t lowest, int32_t highest,
                   void* output) {
  WithElement(element, [&]<class T>() {
    using Bytes = std::conditional_t<std::is_signed_v<T>, I8, U8>;
    LargestCodes<T, std::conditional_t<sizeof(T) == 2, I16, Bytes>>(patch, lowest, highest,
                                                                    static_cast<T*>(output));
  });
}

// Takes a few columns at a time through all the channels, with the totals in `output`.
template <class Combine>
OCTAVO_INLINE void FoldColumns(const Patch& patch, float initial, float* output,
                               const Combine& combine) {
  constexpr int64_t kTogether = 8;
  const int64_t channels = patch.channels;
  for (int64_t c = 0; c < channels; ++c) output[c] = initial;
  for (int64_t left = patch.columns; left > 0; left -= kTogether) {
    const float* cells = static_cast<const float*>(patch.cells) + (patch.columns - left) * channels;
    const auto fold = [&](int64_t c) OCTAVO_LANES {
      F32 total = Load<F32>(output + c);
      if (left >= kTogether) {
        OCTAVO_UNROLL
        for (int x = 0; x < kTogether; ++x)
          total = combine(total, Load<F32>(cells + x * channels + c));
      } else {
        for (int x = 0; x < left; ++x) total = combine(total, Load<F32>(cells + x * channels + c));
      }
      return total;
    };
    // The last vector overlaps the one before it.
    const F32 last = fold(channels - kLanes);
    for (int64_t c = 0; c + kLanes < channels; c += kLanes) Store(fold(c), output + c);
    Store(last, output + channels - kLanes);
  }
}

void SumColumns(const Patch& patch, float divisor, float* output) {
  FoldColumns(patch, 0, output, [](F32 total, F32 cells) { return total + cells; });
  const F32 last = Load<F32>(output + patch.channels - kLanes) / divisor;
  for (int64_t c = 0; c + kLanes < patch.channels; c += kLanes) {
    Store(Load<F32>(output + c) / divisor, output + c);
  }
  Store(last, output + patch.channels - kLanes);
}

void LargestColumn(const Patch& patch, float* output) {
  FoldColumns(patch, -__builtin_inff(), output,
              [](F32 largest, F32 cells) { return WithNansOf(cells, Max(largest, cells)); });
}

void SumStored(const Patch& patch, Element element, int32_t initial, int32_t* output) {
  WithElement(element, [&]<class T>() {
    Reduce<T>(patch, Splat<I32>(initial), output, kSum, [](I32 sums) { return sums; });
  });
}

template <int kDistance>
constexpr int Across(int i) {
  return i ^ kDistance;
}

template <int kDistance = kLanes / 2>
OCTAVO_INLINE int32_t LargestLane(I32 values) {
  if constexpr (kDistance == 0) {
    return values[0];
  } else {
    return LargestLane<kDistance / 2>(Max(values, Rearrange<Across<kDistance>>(values)));
  }
}

// Each value gets its inverted column as 16 low bits, so the largest key also names the first
// column.
template <class T>
void BestColumnsOf(Patch patch, bool smallest, int32_t* output) {
  const I32 invert = Splat<I32>(smallest ? -1 : 0);
  const auto key = [=](I32 values, I32 columns) {
    return As<I32>(As<U32>(values ^ invert) << 16) | (columns ^ 0xffff);
  };
  const int64_t rows = patch.rows;
  const auto* row = static_cast<const T*>(patch.cells);
  if (patch.channels == 1 && patch.columns >= kLanes) {
    I32 lanes;
    for (int i = 0; i < kLanes; ++i) lanes[i] = i;
    const auto last = static_cast<int32_t>(patch.columns - kLanes);
    const I32 last_lanes = lanes + last;
    for (int64_t y = 0; y < rows; ++y, row += patch.row_stride) {
      I32 best = key(LoadLanes(row + last), last_lanes);
      I32 columns = lanes;
      for (int32_t x = 0; x < last; x += kLanes, columns += kLanes) {
        best = Max(best, key(LoadLanes(row + x), columns));
      }
      output[y] = ~LargestLane(best) & 0xffff;
    }
    return;
  }
  patch.rows = 1;
  for (int64_t y = 0; y < rows; ++y, row += patch.row_stride, output += patch.channels) {
    patch.cells = row;
    Reduce<T>(
        patch, Splat<I32>(INT32_MIN), output,
        [&](I32 best, I32 values, int64_t x) { return Max(best, key(values, Splat<I32>(x))); },
        [](I32 best) { return ~best & 0xffff; });
  }
}

void BestColumns(const Patch& patch, Element element, bool smallest, int32_t* output) {
  WithElement(element, [&]<class T>() { BestColumnsOf<T>(patch, smallest, output); });
}

}  // namespace

extern constexpr PoolingKernels kPooling = {AverageFloats, LargestFloats, AverageStored,
                                            LargestStored, SumColumns,    LargestColumn,
                                            SumStored,     BestColumns};

}  // namespace octavo::kernels::OCTAVO_SET
