#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "octavo/export.h"
#include "octavo/tensor.h"

// TensorFlow's range operators as plain functions, under TensorFlow's names. They read their inputs
// where they are, any thread may call them, and they throw Error for a bad shape, type or range.
namespace octavo::range_ops {

// The real values of the lowest code and the highest.
struct Range {
  float min = 0;
  float max = 0;
};

// Codes of type uint8, int8 or int32, and their range.
struct RangedView {
  TensorView codes;
  Range range;
};

struct Ranged {
  Tensor codes;
  Range range;

  operator RangedView() const { return {codes.view(), range}; }
};

// With a range for each index along one axis.
struct RangedAlongAxis {
  Tensor codes;
  std::vector<Range> ranges;
};

enum class Mode : uint8_t { kMinCombined, kMinFirst, kScaled };

struct Conversion {
  Mode mode = Mode::kMinCombined;
  // In kScaled, the lowest code is not used.
  bool narrow_range = false;
  // The rest are for QuantizeV2.
  DataType dtype = DataType::kUint8;
  bool half_to_even = false;
  float ensure_minimum_range = 0.01F;
};

OCTAVO_API Ranged QuantizeV2(const TensorView& input, Range range,
                             const Conversion& conversion = {}, int threads = 1);
OCTAVO_API RangedAlongAxis QuantizeV2(const TensorView& input, std::span<const Range> ranges,
                                      int axis, const Conversion& conversion = {}, int threads = 1);
OCTAVO_API Tensor Dequantize(const RangedView& input, const Conversion& conversion = {},
                             int threads = 1);
OCTAVO_API Tensor Dequantize(const TensorView& codes, std::span<const Range> ranges, int axis,
                             const Conversion& conversion = {}, int threads = 1);

// From int32 codes to uint8 ones.
OCTAVO_API Range RequantizationRange(const RangedView& input, int threads = 1);
OCTAVO_API Ranged Requantize(const RangedView& input, Range requested, int threads = 1);
OCTAVO_API Ranged QuantizeDownAndShrinkRange(const RangedView& input, int threads = 1);

enum class Padding : uint8_t { kSame, kValid };
// {vertical, horizontal}
using Pair = std::array<int64_t, 2>;

// From uint8 codes to int32 ones. Images are [N, H, W, C], and filters [KH, KW, C, O].
OCTAVO_API Ranged QuantizedConv2D(const RangedView& image, const RangedView& filter, Pair strides,
                                  Padding padding, int threads = 1);
OCTAVO_API Ranged QuantizedMatMul(const RangedView& a, const RangedView& b,
                                  bool transpose_a = false, bool transpose_b = false,
                                  int threads = 1);
OCTAVO_API Ranged QuantizedMul(const RangedView& a, const RangedView& b, int threads = 1);
OCTAVO_API Ranged QuantizedAdd(const RangedView& a, const RangedView& b, int threads = 1);
OCTAVO_API Ranged QuantizedBiasAdd(const RangedView& input, const RangedView& bias,
                                   int threads = 1);

// These give codes of the type that they take.
OCTAVO_API Ranged QuantizedRelu(const RangedView& input, int threads = 1);
OCTAVO_API Ranged QuantizedRelu6(const RangedView& input, int threads = 1);
OCTAVO_API Ranged QuantizedMaxPool(const RangedView& image, Pair size, Pair strides,
                                   Padding padding, int threads = 1);
OCTAVO_API Ranged QuantizedAvgPool(const RangedView& image, Pair size, Pair strides,
                                   Padding padding, int threads = 1);
// One size may be -1.
OCTAVO_API Ranged QuantizedReshape(const RangedView& input, const Shape& shape);
OCTAVO_API Ranged QuantizedConcat(std::span<const RangedView> inputs, int axis, int threads = 1);

struct Grid {
  int num_bits = 8;
  bool narrow_range = false;
};

// From floats to floats. PerChannel takes a range for each index along the last axis.
OCTAVO_API Tensor FakeQuantWithMinMaxArgs(const TensorView& input, Range range, Grid grid = {},
                                          int threads = 1);
OCTAVO_API Tensor FakeQuantWithMinMaxVars(const TensorView& input, Range range, Grid grid = {},
                                          int threads = 1);
OCTAVO_API Tensor FakeQuantWithMinMaxVarsPerChannel(const TensorView& input,
                                                    std::span<const Range> ranges, Grid grid = {});

struct Gradients {
  Tensor input;
  // With respect to each min and max.
  std::vector<Range> ranges;
};

OCTAVO_API Tensor FakeQuantWithMinMaxArgsGradient(const TensorView& gradient,
                                                  const TensorView& input, Range range,
                                                  Grid grid = {});
OCTAVO_API Gradients FakeQuantWithMinMaxVarsGradient(const TensorView& gradient,
                                                     const TensorView& input, Range range,
                                                     Grid grid = {});
OCTAVO_API Gradients FakeQuantWithMinMaxVarsPerChannelGradient(const TensorView& gradient,
                                                               const TensorView& input,
                                                               std::span<const Range> ranges,
                                                               Grid grid = {});

}  // namespace octavo::range_ops
