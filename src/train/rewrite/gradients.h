#pragma once

#include <span>

#include "gradients/operation.h"

namespace octavo::train {

// For the operators of operators.h, and FakeQuantWithMinMaxVars.
std::span<const gradients::Rule> RewriteRules();

}  // namespace octavo::train
