#pragma once

#include <cstdint>
#include <span>

#include "base/function_ref.h"
#include "ops/op.h"

namespace octavo::ops {

// These have one operand and NoAttributes. The result has the type that the model declares for it.

// From float32, or from another quantized type or scale.
extern const OpDef kQuantize;
// To float32, from float16 or from a quantized type with one scale or one for each channel.
extern const OpDef kDequantize;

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

}  // namespace octavo::ops
