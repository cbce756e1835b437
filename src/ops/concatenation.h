#pragma once

#include "ops/movement.h"
#include "ops/op.h"

namespace octavo::ops {

// Both have AlongAxis.

// Operands: any number, alike but for their size along the axis. uint8 operands are rescaled to
// the result's scale, and other quantized types must have it already.
extern const OpDef kConcatenation;
// The same for operands of one shape, along a new axis.
extern const OpDef kPack;

}  // namespace octavo::ops
