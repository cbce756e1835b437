#pragma once

#include <cstdint>
#include <span>

#include "kernels/pairs.h"

namespace octavo {

// Orders the slots of one window so that few of the neighbours 2i and 2i + 1 conflict. Those that
// still do come first. Bit b of conflicts[a] says whether a and b do.
void PairWithoutConflicts(std::span<const uint16_t, kernels::kPairingWindow> conflicts,
                          std::span<uint8_t, kernels::kPairingWindow> order);

}  // namespace octavo
