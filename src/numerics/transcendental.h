#pragma once

#include <cstdint>

#include "numerics/fixed_point.h"

// Fixed-point approximations whose every bit is part of an operator's definition.
namespace octavo {

// e^value for value <= 0. It takes 26 fraction bits and gives 31.
int32_t FixedExp(int32_t value);

// 1 / value, for a positive integer. The mantissa is at least 2^30, and the exponent at most 0.
Multiplier FixedReciprocal(int64_t value);

// 1 / sqrt(value). Values up to 1 give 1. The mantissa may be below 2^30.
Multiplier FixedInverseSqrt(int64_t value);

// ln(value) for value >= 1. It takes 19 fraction bits and gives 26.
int64_t FixedLog(int64_t value);

}  // namespace octavo
