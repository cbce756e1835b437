#pragma once

#include <memory>

#include "runtime/step.h"

namespace octavo {

// A node's operands and results during a run. It lasts until the next is made.
Call MakeCall(const Graph& graph, const Node& node, Workspace& workspace);

// Runs the operator's own reference loop.
std::unique_ptr<Step> MakeReferenceStep(const Graph& graph, const Node& node);

}  // namespace octavo
