#pragma once

#include "ops/op.h"

namespace octavo::ops {

struct Reduction {
  // The reduced axes stay, with size 1.
  bool keep_dims = false;
};

// Operands: input; the axes to reduce, which may be negative and may repeat.
extern const OpDef kMean;

}  // namespace octavo::ops
