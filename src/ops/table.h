#pragma once

#include <span>

#include "ops/op.h"

namespace octavo::ops {

// Every .tflite operator that Octavo runs.
std::span<const OpDef* const> AllOperators();

// TensorFlow's operators on tensors with a min and a max, which only frozen graphs have.
std::span<const OpDef* const> RangeOperators();

}  // namespace octavo::ops
