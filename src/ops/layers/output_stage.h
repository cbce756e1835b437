#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "graph/graph.h"
#include "numerics/fixed_point.h"
#include "ops/elementwise/activation.h"

namespace octavo::ops {

inline float AsFloat(Multiplier multiplier) {
  return std::ldexp(static_cast<float>(multiplier.mantissa), multiplier.exponent - 31);
}

// What a float sum starts from. Kernels add zeros for padding where references add nothing, and
// only a sum of -0 would show that.
inline float FirstSum(float bias) { return bias + 0.0F; }

// How an operator with weights turns one channel's integer sum into a stored value. The references
// apply it, and the kernels are set up from it.
struct OutputStage {
  const Quantization* input = nullptr;
  const Quantization* weights = nullptr;
  const Quantization* output = nullptr;
  // The two input scales are multiplied in float32, not in double.
  bool float_product = false;
  // Sums have 64 bits and round once; otherwise they wrap at 32 and round twice.
  bool wide = false;
  Bounds<int32_t> bounds{};
  // With kHalfEven, each multiplier is exactly a float32, and so is its product with a sum.
  Rounding rounding = Rounding::kFixedPoint;

  Multiplier ChannelMultiplier(int64_t channel) const;
  // What one step of a channel's sum stands for. A layer with real results gives
  // float(sum) * SumStep(channel) + bias, and rounds after each operation.
  float SumStep(int64_t channel) const { return input->scale() * weights->scale(channel); }

  // `sum` includes the bias.
  int32_t Apply(int64_t sum, Multiplier multiplier) const {
    if (rounding == Rounding::kHalfEven) {
      return QuantizeValue(static_cast<float>(sum) * AsFloat(multiplier), 1, output->zero_point(),
                           bounds, rounding);
    }
    const int64_t scaled =
        wide ? RescaleWide(sum, multiplier) : Rescale(static_cast<int32_t>(sum), multiplier);
    return static_cast<int32_t>(
        std::clamp<int64_t>(output->zero_point() + scaled, bounds.lowest, bounds.highest));
  }
};

struct WeightedTypes {
  const TensorType& input;
  const TensorType& weights;
  // With kHalfEven an integer layer may also give its sums as int32, or real results as float32.
  const TensorType& output;
  Rounding rounding = Rounding::kFixedPoint;
};

// For the convolutions. An int16 depthwise convolution never has int32 sums.
OutputStage ConvolutionStage(const WeightedTypes& types, Activation activation, bool int32_sums);
// For fully connected layers and matrix products.
OutputStage MatrixStage(const WeightedTypes& types, Activation activation, bool int32_sums);

}  // namespace octavo::ops
