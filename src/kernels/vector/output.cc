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

OCTAVO_INLINE F32 TotalOf(const int32_t* sums, int64_t parts, int64_t part_stride) {
  if (parts == 1) return __builtin_convertvector(Load<I32>(sums), F32);
  using Doubles = double __attribute__((vector_size(2 * kVectorBytes)));
  Doubles total{};
  for (; parts > 0; --parts, sums += part_stride) {
    total += __builtin_convertvector(Load<I32>(sums), Doubles);
  }
  return __builtin_convertvector(total, F32);
}

template <int kVector>
constexpr int PositionOfPaired(int i) {
  const int channel = kVector * kLanes + i;
  return channel % 8 / 4 * kLanes + channel / 8 * 4 + channel % 4;
}

void FinishReals(const RealOutput& task) {
  const F32 lowest = Splat<F32>(task.lowest);
  const F32 highest = Splat<F32>(task.highest);
  for (int64_t row = 0; row < task.rows; ++row) {
    const auto real = [&](int64_t c) __attribute__((always_inline)) {
      const F32 sums = TotalOf(task.sums + row * task.sum_stride + c, task.parts, task.part_stride);
      return Clamp(sums * Load<F32>(task.factors + c) + Load<F32>(task.bias + c), lowest, highest);
    };
    const auto store = [&](F32 values, int64_t c) __attribute__((always_inline)) {
      float* output = task.output + row * task.output_stride + c;
      if (c + kLanes <= task.channels) return Store(values, output);
      if (c >= task.channels) return;
      CopyShort<kVectorBytes>(reinterpret_cast<const uint8_t*>(&values),
                              (task.channels - c) * sizeof(float),
                              reinterpret_cast<uint8_t*>(output));
    };
    if (task.paired) {
      const F32 low = real(0);
      const F32 high = real(kLanes);
      store(As<F32>(Rearrange<PositionOfPaired<0>>(As<I32>(low), As<I32>(high))), 0);
      store(As<F32>(Rearrange<PositionOfPaired<1>>(As<I32>(low), As<I32>(high))), kLanes);
    } else {
      for (int64_t c = 0; c < task.channels; c += kLanes) store(real(c), c);
    }
  }
}

void FinishFloats(const float* sums, int64_t sum_stride, int64_t rows, int64_t channels,
                  float* output, int64_t output_stride) {
  for (; rows > 0; --rows, sums += sum_stride, output += output_stride) {
    int64_t c = 0;
    for (; c + kLanes <= channels; c += kLanes) Store(Load<F32>(sums + c), output + c);
    if (c < channels) {
      CopyShort<kVectorBytes>(reinterpret_cast<const uint8_t*>(sums + c),
                              (channels - c) * sizeof(float),
                              reinterpret_cast<uint8_t*>(output + c));
    }
  }
}

}  // namespace

extern constexpr OutputKernels kOutput = {FinishBytes, FinishByteRow, FinishReals, FinishFloats};

}  // namespace octavo::kernels::OCTAVO_SET
