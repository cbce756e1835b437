#pragma once

#include <cstdint>
#include <span>

#include "base/function_ref.h"
#include "numerics/fixed_point.h"
#include "ops/op.h"

namespace octavo::ops {

// These three have one operand, NoAttributes, and a result of the type that the model declares.

// From float32, or from another quantized type or scale.
extern const OpDef kQuantize;
// To float32, from float16 or from a quantized type with one scale or one for each channel.
extern const OpDef kDequantize;
// Converts stored values, whatever their scales.
extern const OpDef kCast;

// Rounds floats to 2^bits evenly spaced values that include zero and about span the range.
struct FakeQuant {
  float lowest = 0;
  float highest = 0;
  int bits = 8;
  // There is one value fewer.
  bool narrow_range = false;
};
extern const OpDef kFakeQuant;

// Consecutive elements that share a scale.
struct ScaledRun {
  int64_t begin = 0;
  int64_t end = 0;
  float scale = 0;
  int32_t zero_point = 0;
};
void ForEachScaledRun(const TensorType& type, FunctionRef<void(const ScaledRun&)> visit);

// The real values of an int8, uint8 or int16 tensor.
void Dequantize(const Operand& stored, std::span<float> reals);
// The reverse.
void QuantizeReals(std::span<const float> reals, const Result& stored, Rounding rounding);

// What a QUANTIZE between integer types multiplies by, in fixed point.
Multiplier ScaleRatio(const TensorType& input, const TensorType& output);

}  // namespace octavo::ops
