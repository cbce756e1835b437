#pragma once

#include "ops/op.h"

// Two plain integers of one type, which broadcast, and NoAttributes.
namespace octavo::ops {

extern const OpDef kBitwiseAnd;
extern const OpDef kBitwiseOr;
extern const OpDef kBitwiseXor;

}  // namespace octavo::ops
