#pragma once

#include <cstdint>
#include <vector>

#include "octavo/tensor.h"

namespace octavo {

// A stored integer q stands for scale * (q - zero_point). There is one such pair for the whole
// tensor, one for each index along `axis`, or none if the tensor is not quantized.
struct Quantization {
  std::vector<float> scales;
  std::vector<int32_t> zero_points;  // As many as scales.
  int axis = 0;
  // The values are in -8..7, and files pack two to a byte. In memory each is an int8.
  bool four_bit = false;

  static Quantization PerTensor(float scale, int32_t zero_point) { return {{scale}, {zero_point}}; }

  bool empty() const { return scales.empty(); }
  bool per_channel() const { return scales.size() > 1; }
  float scale(int64_t channel = 0) const { return scales[per_channel() ? channel : 0]; }
  int32_t zero_point(int64_t channel = 0) const {
    return empty() ? 0 : zero_points[per_channel() ? channel : 0];
  }

  friend bool operator==(const Quantization&, const Quantization&) = default;
};

// How a result is rounded to a quantized tensor's steps. Each file format has its own rule.
enum class Rounding : uint8_t {
  // .tflite: sums are rescaled in fixed point, and floats round halves away from zero.
  kFixedPoint,
  // ONNX: the result is computed in float32, and halves go to the even step.
  kHalfEven,
};

template <class T>
struct Bounds {
  T lowest;
  T highest;
};

// The values that an integer type of up to 32 bits can hold.
Bounds<int32_t> IntegerBounds(DataType type);

// zero_point + round(real / scale), in float32 and limited to `bounds`. NaN gives the zero point.
int32_t QuantizeValue(float real, float scale, int32_t zero_point, Bounds<int32_t> bounds,
                      Rounding rounding = Rounding::kFixedPoint);

inline float DequantizeValue(int32_t stored, float scale, int32_t zero_point) {
  return static_cast<float>(double{scale} * (static_cast<double>(stored) - zero_point));
}

}  // namespace octavo
