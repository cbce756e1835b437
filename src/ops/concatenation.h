#pragma once

#include <cstdint>

#include "ops/op.h"

namespace octavo::ops {

// The axis along which tensors are joined or parted. It may count from the back.
struct AlongAxis {
  int64_t axis = 0;
};

// Operands: any number, alike but for their size along the axis. uint8 operands are rescaled to
// the result's scale, and other quantized types must have it already.
extern const OpDef kConcatenation;
// The same for operands of one shape, along a new axis.
extern const OpDef kPack;

}  // namespace octavo::ops
