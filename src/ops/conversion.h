#pragma once

#include "ops/op.h"

namespace octavo::ops {

// These have one operand and NoAttributes. The result has the type that the model declares for it.

// From float32, or from another quantized type or scale.
extern const OpDef kQuantize;
// To float32, from float16 or from a quantized type with one scale or one for each channel.
extern const OpDef kDequantize;

}  // namespace octavo::ops
