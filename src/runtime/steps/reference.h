#pragma once

#include <memory>

#include "runtime/step.h"

namespace octavo {

// Runs the operator's own reference loop.
std::unique_ptr<Step> MakeReferenceStep(const Graph& graph, const Node& node);

}  // namespace octavo
