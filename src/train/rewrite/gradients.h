#pragma once

#include <span>

#include "train/operation.h"

namespace octavo::train {

// For the operators of operators.h, and FakeQuantWithMinMaxVars.
std::span<const Rule> RewriteRules();

}  // namespace octavo::train
