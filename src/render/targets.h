#pragma once

#include <string>

#include "octavo/inspect.h"

namespace octavo::summary {

// The sections that a summary has for a target. Nothing for the default one.
std::string ToText(const TargetReport& report);

}  // namespace octavo::summary
