#pragma once

#include "ops/op.h"

namespace octavo::ops {

// One operand, and NoAttributes. The quantized forms rescale, and then clamp.
extern const OpDef kRelu;
extern const OpDef kRelu6;
extern const OpDef kReluN1To1;

}  // namespace octavo::ops
