#pragma once

#include <cstdint>

#include "ops/op.h"

// These have one operand, which they normalize along its last axis.
namespace octavo::ops {

// Scales each row to length 1. NoAttributes.
extern const OpDef kL2Normalization;

// x / (bias + alpha * the sum of the squares within `radius` places of x)^beta.
struct LocalResponse {
  int64_t radius = 0;
  float bias = 1;
  float alpha = 1;
  float beta = 1;
};
extern const OpDef kLocalResponseNormalization;

}  // namespace octavo::ops
