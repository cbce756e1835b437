#pragma once

#include "ops/op.h"

// Tensors that last between runs. Both operators have NoAttributes, and their first operand is a
// Value with `is_state`.
namespace octavo::ops {

// The result is a copy of it.
extern const OpDef kReadVariable;
// Copies the second operand into it, and has no result.
extern const OpDef kAssignVariable;

}  // namespace octavo::ops
