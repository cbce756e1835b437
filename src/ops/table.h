#pragma once

#include <span>

#include "ops/op.h"

namespace octavo::ops {

// Every operator that Octavo runs.
std::span<const OpDef* const> AllOperators();

}  // namespace octavo::ops
