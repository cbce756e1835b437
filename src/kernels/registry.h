#pragma once

#include <vector>

#include "kernels/kernel_set.h"

namespace octavo::kernels {

// The sets that this build has and this CPU runs, fastest first. "portable" is always among them.
const std::vector<const KernelSet*>& AvailableSets();

}  // namespace octavo::kernels
