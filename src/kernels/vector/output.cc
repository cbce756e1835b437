#include "kernels/output.h"

#include "kernels/vector/simd.h"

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

// Stores the first kLanes elements of `finish(total, channel)` for each vector of sums.
template <class Total, class Out, class Finish>
OCTAVO_INLINE void FinishWide(const WideSums& task, Out* output, int64_t stride,
                              const Finish& finish) {
  constexpr int kBytes = kLanes * sizeof(Out);
  const WideSums wide = task;
  for (int64_t channel = 0; channel < wide.channels; channel += kLanes) {
    const int64_t size = Min<int64_t>(wide.channels - channel, kLanes) * sizeof(Out);
    const int32_t* sums = wide.sums + channel;
    Out* target = output + channel;
    for (int64_t row = 0; row < wide.rows; ++row, sums += wide.sum_stride, target += stride) {
      Total total = __builtin_convertvector(Load<I32>(sums), Total);
      for (int64_t part = 1; sizeof(Total) > kVectorBytes && part < wide.parts; ++part) {
        if (part == wide.upper_parts) total *= 256;
        total += __builtin_convertvector(Load<I32>(sums + part * wide.part_stride), Total);
      }
      const auto results = finish(total, channel);
      if (size == kBytes) {
        __builtin_memcpy(target, &results, kBytes);
      } else {
        uint8_t bytes[kVectorBytes];
        Store(results, bytes);
        CopyShort<kBytes>(bytes, size, reinterpret_cast<uint8_t*>(target));
      }
    }
  }
}

void FinishWords(const WordOutput& task) {
  const I16 lowest = Splat<I16>(task.lowest);
  const I16 highest = Splat<I16>(task.highest);
  const auto narrow = [=](I32 steps) __attribute__((always_inline)) {
    return Rearrange<PackedWordGroup>(As<I32>(Clamp(PackWords(steps, steps), lowest, highest)));
  };
  const auto* floats = static_cast<const float*>(task.factors);
  const auto* doubles = static_cast<const double*>(task.factors);
  const double* offsets = task.offsets;
  if (task.form == WordForm::kFloat) {
    FinishWide<F32>(task.sums, task.output, task.output_stride, [=](const F32& total, int64_t c) {
      return narrow(RoundHalfEven(total * Load<F32>(floats + c)));
    });
  } else if (task.form == WordForm::kWideFloat) {
    FinishWide<Doubles>(
        task.sums, task.output, task.output_stride, [=](const Doubles& total, int64_t c) {
          Doubles offset;
          __builtin_memcpy(&offset, offsets + c, sizeof offset);
          return narrow(
              RoundHalfEven(__builtin_convertvector(total + offset, F32) * Load<F32>(floats + c)));
        });
  } else {
    FinishWide<Doubles>(
        task.sums, task.output, task.output_stride, [=](const Doubles& total, int64_t c) {
          constexpr double kRounder = 0x1.8p52;
          Doubles factor;
          Doubles offset;
          __builtin_memcpy(&factor, doubles + c, sizeof factor);
          __builtin_memcpy(&offset, offsets + c, sizeof offset);
          return narrow(
              __builtin_convertvector(total * factor + offset + kRounder - kRounder, I32));
        });
  }
}

void FinishTotals(const WideSums& sums, float* output, int64_t output_stride) {
  FinishWide<Doubles>(sums, output, output_stride, [](const Doubles& total, int64_t /*channel*/) {
    return __builtin_convertvector(total, F32);
  });
}

// Each row is blocks of kBlock bytes, and the last overlaps the one before it.
template <int kBlock = kVectorBytes>
void CopyRows(const std::byte* input, int64_t input_stride, int64_t rows, int64_t size,
              std::byte* output, int64_t output_stride) {
  if constexpr (kBlock > 1) {
    if (size < kBlock) {
      return CopyRows<kBlock / 2>(input, input_stride, rows, size, output, output_stride);
    }
  }
  const auto copy = [&](int64_t at) __attribute__((always_inline)) {
    if constexpr (kBlock == kVectorBytes) return Store(Load<U8>(input + at), output + at);
    __builtin_memcpy(output + at, input + at, kBlock);
  };
  const int64_t last = size - kBlock;
  if (last < 0) return;
  if (last <= kBlock) {
    for (; rows > 0; --rows, input += input_stride, output += output_stride) {
      copy(0);
      if (last > 0) copy(last);
    }
    return;
  }
  for (; rows > 0; --rows, input += input_stride, output += output_stride) {
    int64_t at = 0;
    do {
      copy(at);
      at += kBlock;
      // Keeps the compiler from making a call of this loop.
      asm("" : "+r"(at));
    } while (at < last);
    copy(last);
  }
}

}  // namespace

extern constexpr OutputKernels kOutput = {FinishBytes, FinishByteRow, FinishWords, FinishTotals,
                                          CopyRows<>};

}  // namespace octavo::kernels::OCTAVO_SET
