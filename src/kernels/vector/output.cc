#include "kernels/output.h"

#include "kernels/vector/simd.h"
#include "numerics/functions.h"

namespace octavo::kernels::OCTAVO_SET {
namespace {

// Copies `size` <= kSize bytes as two overlapping blocks.
template <int kSize>
OCTAVO_INLINE void CopyShort(const uint8_t* source, int64_t size, uint8_t* target) {
  constexpr int kHalf = kSize / 2;
  if constexpr (kSize == 1) {
    *target = *source;
  } else if (size < kHalf) {
    CopyShort<kHalf>(source, size, target);
  } else {
    __builtin_memcpy(target, source, kHalf);
    __builtin_memcpy(target + size - kHalf, source + size - kHalf, kHalf);
  }
}

class FloatRescaler {
 public:
  OCTAVO_INLINE FloatRescaler(I32 factors, I32 /*exponents*/) : factors_(As<F32>(factors)) {}

  OCTAVO_INLINE I32 operator()(I32 sums) const {
    return RoundHalfEven(__builtin_convertvector(sums, F32) * factors_);
  }

 private:
  F32 factors_;
};

template <RescaleForm kForm>
using RescalerFor =
    std::conditional_t<kForm == RescaleForm::kFloat, FloatRescaler, Rescaler<kForm>>;

template <RescaleForm kForm>
OCTAVO_INLINE U8 InChannelOrder(U8 bytes) {
  return kForm == RescaleForm::kFloat ? bytes : FromRescaledOrder(bytes);
}

// A vector of bytes holds 4 / kVectors rows of results.
template <RescaleForm kForm, int kVectors, bool kPaired>
void FinishRows(const ByteOutput& task) {
  constexpr int kRows = 4 / kVectors;
  constexpr int kWidth = kVectors * kLanes;
  constexpr int kSecond = (kVectors - 1) * kLanes;
  const RescalerFor<kForm> first(Load<I32>(task.mantissas), Load<I32>(task.exponents));
  const RescalerFor<kForm> second(Load<I32>(task.mantissas + kSecond),
                                  Load<I32>(task.exponents + kSecond));
  const ByteNarrower<kForm == RescaleForm::kRectified> narrower(task.range);
  // Where no panel is wider than two vectors, the stride is known, and so are all offsets.
  const int64_t sum_stride = kPaired || kPanelVectors == 2 ? kWidth : task.sum_stride;
  const int64_t stride = task.output_stride;
  const int64_t channels = task.channels;
  const int32_t* sums = task.sums;
  uint8_t* output = task.output;

  const auto next = [&]() __attribute__((always_inline)) {
    const auto load = [&](int i) {
      return Load<I32>(sums + i / kVectors * sum_stride + i % kVectors * kLanes);
    };
    const U8 bytes = narrower.template Narrow<kPaired>(first(load(0)), second(load(1)),
                                                       first(load(2)), second(load(3)));
    sums += kRows * sum_stride;
    return InChannelOrder<kForm>(bytes);
  };

  int64_t rows = task.rows;
  if (channels == kWidth) {
    for (; rows >= kRows; rows -= kRows) {
      const U8 bytes = next();
      OCTAVO_UNROLL
      for (int r = 0; r < kRows; ++r, output += stride) {
        __builtin_memcpy(output, reinterpret_cast<const uint8_t*>(&bytes) + r * kWidth, kWidth);
      }
    }
  }
  for (; rows > 0; rows -= kRows) {
    uint8_t bytes[kVectorBytes];
    Store(next(), bytes);
    OCTAVO_UNROLL
    for (int r = 0; r < kRows; ++r, output += stride) {
      if (r < rows) CopyShort<kWidth>(bytes + r * kWidth, channels, output);
    }
  }
}

template <RescaleForm kForm>
void FinishInForm(const ByteOutput& task) {
  if (task.paired) return FinishRows<kForm, 2, true>(task);
  if (task.channels > kLanes) return FinishRows<kForm, 2, false>(task);
  FinishRows<kForm, 1, false>(task);
}

void FinishBytes(const ByteOutput& task) {
  switch (task.form) {
    case RescaleForm::kRectified:
      return FinishInForm<RescaleForm::kRectified>(task);
    case RescaleForm::kSigned:
      return FinishInForm<RescaleForm::kSigned>(task);
    case RescaleForm::kRaised:
      return FinishInForm<RescaleForm::kRaised>(task);
    case RescaleForm::kFloat:
      return FinishInForm<RescaleForm::kFloat>(task);
  }
}

template <RescaleForm kForm>
void FinishRowInForm(const ByteOutput& task) {
  const ByteNarrower<kForm == RescaleForm::kRectified> narrower(task.range);
  for (int64_t first = 0; first < task.channels; first += kVectorBytes) {
    const auto part = [&](int64_t index) __attribute__((always_inline)) {
      const int64_t at = first + index * kLanes;
      return RescalerFor<kForm>(Load<I32>(task.mantissas + at),
                                Load<I32>(task.exponents + at))(Load<I32>(task.sums + at));
    };
    uint8_t bytes[kVectorBytes];
    Store(InChannelOrder<kForm>(narrower.Narrow(part(0), part(1), part(2), part(3))), bytes);
    CopyShort<kVectorBytes>(bytes, Min<int64_t>(task.channels - first, kVectorBytes),
                            task.output + first);
  }
}

void FinishByteRow(const ByteOutput& task) {
  if (task.form == RescaleForm::kFloat) return FinishRowInForm<RescaleForm::kFloat>(task);
  (task.form == RescaleForm::kRectified ? FinishRowInForm<RescaleForm::kRectified>
                                        : FinishRowInForm<RescaleForm::kRaised>)(task);
}

using Totals = lanes::Two<F64>;

OCTAVO_INLINE Totals LoadTotals(const WideSums& wide, const int32_t* sums) {
  Totals totals{LoadDoubles(sums), LoadDoubles(sums + kLanes / 2)};
  for (int64_t part = 1; part < wide.parts; ++part) {
    if (part == wide.upper_parts) totals = totals * 256.0;
    sums += wide.part_stride;
    totals = totals + Totals{LoadDoubles(sums), LoadDoubles(sums + kLanes / 2)};
  }
  return totals;
}

OCTAVO_INLINE Totals LoadTerms(const double* terms) {
  return {Load<F64>(terms), Load<F64>(terms + kLanes / 2)};
}

constexpr int EvenLane(int i) { return 2 * i; }

// The values are within int32. Halves go to the even number.
OCTAVO_INLINE I32 NearestIntegers(Totals values) {
  values = values + lanes::kDoubleRounder;
  return Rearrange<EvenLane>(As<I32>(values.low), As<I32>(values.high));
}

// For each vector of channels, `prepare(channel)` gives a function that writes the results of one
// row's sums to a target.
template <class Out, class Prepare>
OCTAVO_INLINE void FinishWide(const WideSums& wide, Out* output, int64_t stride,
                              const Prepare& prepare) {
  for (int64_t channel = 0; channel < wide.channels; channel += kLanes) {
    const auto finish = prepare(channel);
    const int64_t count = wide.channels - channel;
    const int32_t* sums = wide.sums + channel;
    Out* target = output + channel;
    for (int64_t row = 0; row < wide.rows; ++row, sums += wide.sum_stride, target += stride) {
      Out few[kLanes];
      finish(sums, count < kLanes ? few : target);
      if (count >= kLanes) continue;
      CopyShort<sizeof few>(reinterpret_cast<const uint8_t*>(few), count * sizeof(Out),
                            reinterpret_cast<uint8_t*>(target));
    }
  }
}

void FinishWords(const WordOutput& task) {
  const WideSums wide = task.sums;
  const I16 lowest = Splat<I16>(task.lowest);
  const I16 highest = Splat<I16>(task.highest);
  const auto store = [&](I32 steps, int16_t* target) OCTAVO_LANES {
    const I16 words = Clamp(PackWords(steps, steps), lowest, highest);
    Store(As<lanes::Two<HalfOfFloats>>(Rearrange<PackedWordGroup>(As<I32>(words))).low, target);
  };
  const auto* floats = static_cast<const float*>(task.factors);
  if (task.form == WordForm::kFloat) {
    FinishWide(wide, task.output, task.output_stride, [&](int64_t c) OCTAVO_LANES {
      return
          [&, factors = Load<F32>(floats + c)](const int32_t* sums, int16_t* target) OCTAVO_LANES {
            store(RoundHalfEven(__builtin_convertvector(Load<I32>(sums), F32) * factors), target);
          };
    });
  } else if (task.form == WordForm::kWideFloat) {
    FinishWide(wide, task.output, task.output_stride, [&](int64_t c) OCTAVO_LANES {
      return [&, c](const int32_t* sums, int16_t* target) OCTAVO_LANES {
        Totals totals = LoadTotals(wide, sums) + LoadTerms(task.offsets + c);
        const auto scale = [&](F64 half, int64_t at) OCTAVO_LANES {
          const HalfOfFloats steps =
              __builtin_convertvector(half, HalfOfFloats) * Load<HalfOfFloats>(floats + at);
          return Clamp(__builtin_convertvector(steps, F64), Splat<F64>(-kFarSteps),
                       Splat<F64>(kFarSteps));
        };
        store(NearestIntegers({scale(totals.low, c), scale(totals.high, c + kLanes / 2)}), target);
      };
    });
  } else {
    FinishWide(wide, task.output, task.output_stride, [&](int64_t c) OCTAVO_LANES {
      const double* factors = static_cast<const double*>(task.factors) + c;
      return [&, factors, offsets = task.offsets + c](const int32_t* sums,
                                                      int16_t* target) OCTAVO_LANES {
        store(NearestIntegers(LoadTotals(wide, sums) * LoadTerms(factors) + LoadTerms(offsets)),
              target);
      };
    });
  }
}

void FinishTotals(const WideSums& task, float* output, int64_t output_stride) {
  const WideSums wide = task;
  FinishWide(wide, output, output_stride, [&](int64_t /*channel*/) OCTAVO_LANES {
    return [&](const int32_t* sums, float* target) OCTAVO_LANES {
      Totals totals = LoadTotals(wide, sums);
      Store(__builtin_convertvector(totals.low, HalfOfFloats), target);
      Store(__builtin_convertvector(totals.high, HalfOfFloats), target + kLanes / 2);
    };
  });
}

}  // namespace

extern constexpr OutputKernels kOutput = {FinishBytes, FinishByteRow, FinishWords, FinishTotals};

}  // namespace octavo::kernels::OCTAVO_SET
