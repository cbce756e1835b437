#include "kernels/elementwise.h"

#include "kernels/vector/map.h"

namespace octavo::kernels::OCTAVO_SET {
namespace {

template <class Compute>
OCTAVO_INLINE void MapFloats(const float* a, const float* b, int64_t count, float lowest,
                             float highest, float* output, const Compute& compute) {
  Map(a, b, count, output, [&](const float* x, const float* y) {
    return Clamp(compute(Load<F32>(x), Load<F32>(y)), Splat<F32>(lowest), Splat<F32>(highest));
  });
}

void BinaryFloats(BinaryOp op, const float* a, const float* b, int64_t count, float lowest,
                  float highest, float* output) {
  const auto map = [&](const auto& compute) {
    MapFloats(a, b, count, lowest, highest, output, compute);
  };
  switch (op) {
    case BinaryOp::kAdd:
      return map([](F32 x, F32 y) { return x + y; });
    case BinaryOp::kSub:
      return map([](F32 x, F32 y) { return x - y; });
    case BinaryOp::kMul:
      return map([](F32 x, F32 y) { return x * y; });
    case BinaryOp::kDiv:
      return map([](F32 x, F32 y) { return x / y; });
    case BinaryOp::kMinimum:
      return map([](F32 x, F32 y) { return x < y ? x : y; });
    case BinaryOp::kMaximum:
      return map([](F32 x, F32 y) { return x > y ? x : y; });
    case BinaryOp::kSquaredDifference:
      return map([](F32 x, F32 y) { return (x - y) * (x - y); });
  }
}

// e^x = 2^n * e^r with |r| <= ln(2) / 2, where seven terms of the series are within 2e-7.
OCTAVO_INLINE F32 Exp(F32 x) {
  constexpr float kRounder = 0x1.8p23F;  // Adding it leaves the nearest integer in the low bits.
  x = Clamp(x, Splat<F32>(-104), Splat<F32>(89));
  const F32 rounded = MultiplyAdd(Splat<F32>(kRounder), x, Splat<F32>(1.44269504F));
  const F32 n = rounded - kRounder;
  const F32 r = x - n * 0.693359375F + n * 2.12194440e-4F;  // ln(2), in two parts.
  F32 series = Splat<F32>(1.0F / 720);
  constexpr float kTerms[] = {1.0F / 120, 1.0F / 24, 1.0F / 6, 1.0F / 2, 1, 1};
  OCTAVO_UNROLL
  for (const float term : kTerms) series = MultiplyAdd(Splat<F32>(term), series, r);
  // Two factors, since 2^n alone may be out of range where the result is not.
  const U32 power = As<U32>(rounded) - As<uint32_t>(kRounder) + 2 * 127;
  return series * As<F32>(power / 2 << 23) * As<F32>((power - power / 2) << 23);
}

void UnaryFloats(UnaryOp op, const float* input, int64_t count, float lowest, float highest,
                 float* output) {
  const auto map = [&](const auto& compute) {
    MapFloats(input, input, count, lowest, highest, output, [&](F32 x, F32) { return compute(x); });
  };
  switch (op) {
    case UnaryOp::kIdentity:
      return map([](F32 x) { return x; });
    case UnaryOp::kSqrt:
      return map([](F32 x) { return Sqrt(x); });
    case UnaryOp::kExp:
      return map([](F32 x) { return Exp(x); });
    case UnaryOp::kLogistic:
      return map([](F32 x) { return 1 / (1 + Exp(-x)); });
    case UnaryOp::kHardSwish:
      return map([](F32 x) { return x * Clamp(x + 3, F32{}, Splat<F32>(6)) / 6; });
  }
}

template <class Combine>
OCTAVO_INLINE float Fold(const float* values, int64_t count, float initial,
                         const Combine& combine) {
  F32 lanes = Splat<F32>(initial);
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) lanes = combine(lanes, Load<F32>(values + i));
  float total = initial;
  for (int lane = 0; lane < kLanes; ++lane) total = combine(total, lanes[lane]);
  for (; i < count; ++i) total = combine(total, values[i]);
  return total;
}

void Softmax(const float* logits, int64_t count, float beta, float* output) {
  const float largest = Fold(logits, count, logits[0], [](auto a, auto b) { return Max(a, b); });
  Map(logits, logits, count, output,
      [=](const float* x, const float*) { return Exp((Load<F32>(x) - largest) * beta); });
  const float sum = Fold(output, count, 0, [](auto a, auto b) { return a + b; });
  Map(output, output, count, output,
      [=](const float* x, const float*) { return Load<F32>(x) / sum; });
}

class Scaler {
 public:
  OCTAVO_INLINE explicit Scaler(Multiplier multiplier)
      : rescaler_(Splat<I32>(multiplier.mantissa), Splat<I32>(multiplier.exponent)) {}

  // Each use swaps the order of the lanes, where the set's Rescaler does.
  OCTAVO_INLINE I32 operator()(I32 values) const { return rescaler_(values); }

 private:
  Rescaler<RescaleForm::kRaised> rescaler_;
};

template <class T>
void BinaryStored(const QuantizedBinary& binary, const T* a, const T* b, int64_t count,
                  void* output) {
  const I32 first_zero_point = Splat<I32>(binary.first_zero_point);
  const I32 second_zero_point = Splat<I32>(binary.second_zero_point);
  const Scaler result(binary.result);
  if (binary.op == BinaryOp::kMul) {
    return MapToStored<T>(a, b, count, binary.range, output, [&](const T* x, const T* y) {
      return FromRescaledOrder(
          result((LoadLanes(x) - first_zero_point) * (LoadLanes(y) - second_zero_point)));
    });
  }
  const Scaler first(binary.first);
  const Scaler second(binary.second);
  const U32 shift = Splat<U32>(binary.left_shift);
  const I32 negate = Splat<I32>(binary.op == BinaryOp::kSub ? -1 : 0);
  MapToStored<T>(a, b, count, binary.range, output, [&](const T* x, const T* y) {
    const I32 left = first(As<I32>(As<U32>(LoadLanes(x) - first_zero_point) << shift));
    const I32 right = second(As<I32>(As<U32>(LoadLanes(y) - second_zero_point) << shift));
    return result(left + ((right ^ negate) - negate));
  });
}

void BinaryQuantized(const QuantizedBinary& binary, const void* a, const void* b, int64_t count,
                     void* output) {
  WithElement(binary.element, [&]<class T>() {
    BinaryStored(binary, static_cast<const T*>(a), static_cast<const T*>(b), count, output);
  });
}

template <class T>
void SumWeighted(const WeightedSum& sum, const T* a, const T* b, int64_t count, T* output) {
  const I16 first_zero_point = Splat<I16>(sum.zero_points[0]);
  const I16 second_zero_point = Splat<I16>(sum.zero_points[1]);
  const WordPairs coarse = Pair(Splat<I16>(sum.coarse[0]), Splat<I16>(sum.coarse[1]));
  const WordPairs fine = Pair(Splat<I16>(sum.fine[0]), Splat<I16>(sum.fine[1]));
  const I32 offset = Splat<I32>(sum.offset);
  const I32 shift = Splat<I32>(sum.shift);
  const ByteNarrower<> narrower(sum.range);
  Map(a, b, count, output, [&](const T* x, const T* y) {
    I32 parts[4];
    OCTAVO_UNROLL
    for (int i = 0; i < 4; i += 2) {
      const WordPairs operands = Pair(LoadWords(x + i * kLanes) - first_zero_point,
                                      LoadWords(y + i * kLanes) - second_zero_point);
      I32 low = offset;
      I32 high = offset;
      DotPairs(low, high, operands, fine);
      low >>= 15;
      high >>= 15;
      DotPairs(low, high, operands, coarse);
      parts[i] = low >> shift;
      parts[i + 1] = high >> shift;
    }
    return narrower.Narrow<true>(parts[0], parts[1], parts[2], parts[3]);
  });
}

void SumWeightedBytes(const WeightedSum& sum, const void* a, const void* b, int64_t count,
                      void* output) {
  WithElement(sum.element, [&]<class T>() {
    if constexpr (sizeof(T) == 1) {
      SumWeighted(sum, static_cast<const T*>(a), static_cast<const T*>(b), count,
                  static_cast<T*>(output));
    }
  });
}

OCTAVO_INLINE I32 RoundHalfAway(F32 value) {
  constexpr float kPastAnyStoredValue = 1 << 20;
  value = value >= -__builtin_inff() ? value : F32{};  // NaN counts as zero.
  value = Clamp(value, Splat<F32>(-kPastAnyStoredValue), Splat<F32>(kPastAnyStoredValue));
  // Adding a half itself would carry the float just below it up to 1.
  const I32 nearly_half = As<I32>(Splat<F32>(0x1.fffffep-2F)) | (As<I32>(value) & INT32_MIN);
  return __builtin_convertvector(value + As<F32>(nearly_half), I32);
}

void Quantize(const float* input, int64_t count, float scale, Element element,
              const StoredRange& range, void* output) {
  const auto steps = [scale](const float* x, const float*) {
    return RoundHalfAway(Load<F32>(x) / scale);
  };
  if (element == Element::kInt16) {
    MapToStored<int16_t>(input, input, count, range, output, steps);
  } else {
    MapToStored<int8_t>(input, input, count, range, output, steps);
  }
}

void LookUpBytes(const uint8_t* input, int64_t count, const uint8_t* table, uint8_t* output) {
  const LookUp look_up(table);
  Map(input, input, count, output,
      [&](const uint8_t* x, const uint8_t*) { return look_up(Load<U8>(x)); });
}

}  // namespace

extern constexpr ElementwiseKernels kElementwise = {
    BinaryFloats, BinaryQuantized, SumWeightedBytes, UnaryFloats, Softmax, Quantize, LookUpBytes};

}  // namespace octavo::kernels::OCTAVO_SET
