#pragma once

#include <cstdint>

// The 16-bit logistic function and tanh, both interpolated from one table of 256 entries.
namespace octavo {

// The argument that stands for 1.
inline constexpr int64_t kSigmoidUnit = 3 << 12;

// The results have 15 fraction bits.
int16_t TableLogistic(int64_t argument);
int16_t TableTanh(int64_t argument);

}  // namespace octavo
