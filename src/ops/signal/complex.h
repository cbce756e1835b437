#pragma once

#include "ops/op.h"

// From complex64 to float32. All have NoAttributes.
namespace octavo::ops {

extern const OpDef kRealPart;
extern const OpDef kImaginaryPart;
extern const OpDef kComplexAbs;

}  // namespace octavo::ops
