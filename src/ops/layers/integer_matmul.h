#pragma once

#include "ops/op.h"

namespace octavo::ops {

// Operands: plain integers [B, M, K] and [B, K, N] of one type. Sums wrap. NoAttributes.
extern const OpDef kIntegerMatMul;

}  // namespace octavo::ops
