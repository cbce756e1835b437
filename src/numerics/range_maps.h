#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>

// What the range operators do to each element, once their ranges are known. The references call
// these, and the kernels take them as descriptions. Float arithmetic is float32, step by step.
namespace octavo {

// From a real value to a code. NaN counts as zero.
struct Encoder {
  enum class Rounding : uint8_t { kHalfAway, kHalfToEven, kTowardZero };

  float lowest_real = std::numeric_limits<float>::lowest();
  float highest_real = std::numeric_limits<float>::max();
  float origin = 0;
  float factor = 0;
  float bias = 0;
  Rounding rounding = Rounding::kHalfAway;
  // These three are whole numbers.
  float shift = 0;
  float lowest_code = 0;
  float highest_code = 0;

  int32_t operator()(float real) const {
    real = std::isnan(real) ? 0 : real;
    const float steps = (std::clamp(real, lowest_real, highest_real) - origin) * factor + bias;
    const float whole = rounding == Rounding::kHalfAway     ? std::round(steps)
                        : rounding == Rounding::kHalfToEven ? std::nearbyint(steps)
                                                            : std::trunc(steps);
    return static_cast<int32_t>(std::clamp(whole - shift, lowest_code, highest_code));
  }
};

// From a code to a real value.
struct Decoder {
  float origin = 0;
  float scale = 0;
  float bias = 0;

  float operator()(int32_t code) const {
    return (static_cast<float>(code) - origin) * scale + bias;
  }
};

// From an int32 code to a uint8 one, in 16.16 fixed point. The product wraps at 64 bits.
struct Requantizer {
  static constexpr int64_t kLargestSum = 0xFFFFFF;
  // An offset past these would give the same results as they do.
  static constexpr int64_t kLowestOffset = -int64_t{INT32_MAX};
  static constexpr int64_t kHighestOffset = kLargestSum - int64_t{INT32_MIN};

  uint64_t scale = 0;
  int64_t offset = 0;

  uint8_t operator()(int32_t code) const {
    const auto scaled = static_cast<int32_t>(static_cast<uint64_t>(code) * scale >> 32);
    return static_cast<uint8_t>(std::clamp<int64_t>(scaled + offset, 0, kLargestSum) >> 16);
  }
};

// A sum or a product of two uint8 codes, each with its own scale or zero point. It wraps at 32
// bits.
struct Bilinear {
  uint32_t constant = 0;
  uint32_t first = 0;
  uint32_t second = 0;
  uint32_t both = 0;

  int32_t operator()(uint8_t a, uint8_t b) const {
    return static_cast<int32_t>(constant + first * a + (second + both * a) * b);
  }
};

// The evenly spaced values that a FakeQuant operator rounds to. Ties go up.
struct NudgedGrid {
  float lowest = 0;
  float highest = 0;
  float scale = 0;
  // The code of zero, where codes start at 0, or at 1 in a narrow range.
  int32_t zero_point = 0;
  // A value's steps from `lowest` are its distance times `factor`, over `divisor`. One of them
  // is 1.
  float factor = 1;
  float divisor = 1;
  float steps_to_zero = 0;

  float operator()(float real) const {
    const float steps = (std::clamp(real, lowest, highest) - lowest) * factor / divisor;
    return std::floor(steps - steps_to_zero + 0.5F) * scale;
  }
};

}  // namespace octavo
