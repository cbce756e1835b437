#pragma once

#include <cstdint>

#include "ops/op.h"

namespace octavo::ops {

struct RandomNumbers {
  // Of mean 0 and deviation 1, or else uniform from 0 up to 1.
  bool normal = false;
  uint32_t seed = 0;
};

// Operands: the shape; an int64 scalar of state, which starts at 0. Each run goes on from the last.
// The numbers are those of ONNX Runtime on Linux: a minimal standard generator, and Marsaglia's
// polar method.
extern const OpDef kRandom;

}  // namespace octavo::ops
