#pragma once

#include <cstdint>

namespace octavo {

// For sizes: `value` is not negative and `step` is positive.
constexpr int64_t CeilDiv(int64_t value, int64_t step) { return (value + step - 1) / step; }
constexpr int64_t RoundUp(int64_t value, int64_t step) { return CeilDiv(value, step) * step; }

}  // namespace octavo
