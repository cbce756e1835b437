#pragma once

#include <array>
#include <cstdint>

#include "base/function_ref.h"

namespace octavo {

inline constexpr int kPairingWindow = 16;
using Pairing = std::array<uint8_t, kPairingWindow>;

// An order of 16 items in which few of the neighbours 2i and 2i + 1 conflict. Items only move if
// that helps, and the pairs that still conflict are kept together.
Pairing PairWithoutConflicts(FunctionRef<bool(int a, int b)> conflict);

}  // namespace octavo
