#include "kernels/ranges.h"

#include "kernels/vector/map.h"

namespace octavo::kernels::OCTAVO_SET {
namespace {

Bounds<int32_t> Extremes(const int32_t* codes, int64_t count) {
  // The four quarters are read side by side. The CPU prefetches for each, so that one core draws
  // more from memory than it can with a single stream.
  constexpr int kStreams = 4;
  constexpr int kStep = 2 * kLanes;
  const int64_t length = count / (kStreams * kStep) * kStep;
  I32 smallest[kStreams];
  I32 largest[kStreams];
  OCTAVO_UNROLL
  for (int i = 0; i < kStreams; ++i) smallest[i] = largest[i] = Splat<I32>(codes[0]);
  for (int64_t done = 0; done < length; done += kStep) {
    OCTAVO_UNROLL
    for (int i = 0; i < kStreams; ++i) {
      const I32 first = Load<I32>(codes + i * length + done);
      const I32 second = Load<I32>(codes + i * length + done + kLanes);
      smallest[i] = Min(smallest[i], Min(first, second));
      largest[i] = Max(largest[i], Max(first, second));
    }
  }
  const I32 low = Min(Min(smallest[0], smallest[1]), Min(smallest[2], smallest[3]));
  const I32 high = Max(Max(largest[0], largest[1]), Max(largest[2], largest[3]));
  Bounds<int32_t> found{codes[0], codes[0]};
  for (int lane = 0; lane < kLanes; ++lane) {
    found = {Min(found.lowest, low[lane]), Max(found.highest, high[lane])};
  }
  for (int64_t done = kStreams * length; done < count; ++done) {
    found = {Min(found.lowest, codes[done]), Max(found.highest, codes[done])};
  }
  return found;
}

constexpr StoredRange kAllOfInt8 = {0, INT8_MIN, INT8_MAX, 0};
constexpr StoredRange kAllOfUint8 = {INT8_MIN, INT8_MIN, INT8_MAX, 0x80};

// Bits 32 to 63 of each code times `scale`. The scale's lower word and the code are each split in
// halves, whose products and carries all fit 32 bits.
OCTAVO_INLINE I32 UpperProduct(I32 codes, uint64_t scale) {
  const auto low = static_cast<uint32_t>(scale & 0xFFFF);
  const auto middle = static_cast<uint32_t>(scale >> 16 & 0xFFFF);
  const U32 bottom = As<U32>(codes) & 0xFFFF;
  const U32 top = As<U32>(codes >> 16);
  const U32 first = top * low + (bottom * low >> 16);
  const U32 second = bottom * middle + (first & 0xFFFF);
  return As<I32>(As<U32>(codes) * static_cast<uint32_t>(scale >> 32) + top * middle +
                 As<U32>(As<I32>(first) >> 16) + (second >> 16));
}

void Requantize(const Requantizer& given, const int32_t* codes, int64_t count, uint8_t* output) {
  const Requantizer map = given;
  // Clamping before the offset is added keeps the sum within 32 bits.
  const I32 lowest = Splat<I32>(Max<int64_t>(-map.offset, INT32_MIN));
  const I32 highest = Splat<I32>(Min<int64_t>(Requantizer::kLargestSum - map.offset, INT32_MAX));
  const I32 offset = Splat<I32>(static_cast<int32_t>(map.offset));
  MapToStored<int8_t>(codes, codes, count, kAllOfUint8, output,
                      [&](const int32_t* x, const int32_t*) {
                        const I32 scaled = UpperProduct(Load<I32>(x), map.scale);
                        return WrappingAdd(Clamp(scaled, lowest, highest), offset) >> 16;
                      });
}

// Ties go to even. For values within +-2^22.
OCTAVO_INLINE F32 Nearest(F32 value) {
  constexpr float kRounder = 0x1.8p23F;
  return value + kRounder - kRounder;
}

void Encode(const Encoder& given, const float* reals, int64_t count, uint8_t* output) {
  constexpr float kPastAnyCode = 1 << 20;
  const Encoder map = given;
  const bool to_even = map.rounding == Encoder::Rounding::kHalfToEven;
  // Adding a half itself would carry the float just below it up to 1.
  const I32 nudge =
      As<I32>(Splat<F32>(map.rounding == Encoder::Rounding::kHalfAway ? 0x1.fffffep-2F : 0));
  const auto shift = static_cast<int32_t>(map.shift);
  MapToStored<int8_t>(
      reals, reals, count, map.lowest_code < 0 ? kAllOfInt8 : kAllOfUint8, output,
      [&](const float* x, const float*) {
        F32 value = Load<F32>(x);
        value = value >= -__builtin_inff() ? value : F32{};
        value = Clamp(value, Splat<F32>(map.lowest_real), Splat<F32>(map.highest_real));
        value = (value - map.origin) * map.factor + map.bias;
        value = Clamp(value, Splat<F32>(-kPastAnyCode), Splat<F32>(kPastAnyCode));
        value = to_even ? Nearest(value) : value + As<F32>(nudge | (As<I32>(value) & INT32_MIN));
        return __builtin_convertvector(value, I32) - shift;
      });
}

template <class T>
OCTAVO_INLINE I32 LoadCodes(const T* codes) {
  if constexpr (sizeof(T) == sizeof(int32_t)) {
    return Load<I32>(codes);
  } else {
    return LoadLanes(codes);
  }
}

template <class T>
void Decode(const Decoder& given, const T* codes, int64_t count, float* output) {
  Map(codes, codes, count, output, [map = given](const T* x, const T*) {
    return (__builtin_convertvector(LoadCodes(x), F32) - map.origin) * map.scale + map.bias;
  });
}

void Combine(const Bilinear& given, const uint8_t* a, const uint8_t* b, int64_t count,
             int32_t* output) {
  Map(a, b, count, output, [map = given](const uint8_t* x, const uint8_t* y) {
    const U32 first = As<U32>(LoadLanes(x));
    return map.constant + map.first * first +
           (map.second + map.both * first) * As<U32>(LoadLanes(y));
  });
}

template <class V, class T>
void ClampCodes(Bounds<int32_t> bounds, const T* codes, int64_t count, T* output) {
  Map(codes, codes, count, output, [=](const T* x, const T*) {
    return Clamp(Load<V>(x), Splat<V>(bounds.lowest), Splat<V>(bounds.highest));
  });
}

void RoundToGrid(const NudgedGrid& given, const float* reals, int64_t count, float* output) {
  Map(reals, reals, count, output, [grid = given](const float* x, const float*) {
    const F32 value = Clamp(Load<F32>(x), Splat<F32>(grid.lowest), Splat<F32>(grid.highest));
    const F32 steps =
        (value - grid.lowest) * grid.factor / grid.divisor - grid.steps_to_zero + 0.5F;
    const F32 nearest = Nearest(steps);
    return (nearest > steps ? nearest - 1 : nearest) * grid.scale;
  });
}

void SubtractMultiple(uint32_t factor, const uint32_t* terms, int64_t count, uint32_t* sums) {
  Map<uint32_t, uint32_t>(sums, terms, count, sums, [=](const uint32_t* x, const uint32_t* y) {
    return Load<U32>(x) - factor * Load<U32>(y);
  });
}

}  // namespace

extern constexpr RangeKernels kRanges = {
    Extremes, Requantize,     Encode,          Decode<int8_t>, Decode<uint8_t>, Decode<int32_t>,
    Combine,  ClampCodes<U8>, ClampCodes<I32>, RoundToGrid,    SubtractMultiple};

}  // namespace octavo::kernels::OCTAVO_SET
