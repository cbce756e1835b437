#pragma once

#include <memory>

#include "base/function_ref.h"
#include "runtime/chains/groups.h"
#include "runtime/compile/lowering.h"

namespace octavo {

// A step on the fast kernels if there is one, and otherwise on the node's reference. If the node is
// in a group, the step also writes those of the group's earlier results that later steps want.
std::unique_ptr<Step> Lower(const Lowering& lowering, const ChainGroups& groups, const Node& node,
                            FunctionRef<bool(ValueId)> is_wanted);

// Whether the node's step may turn out to be a HeadStep.
bool MayTakeTail(const Lowering& lowering, const Node& node);

// Whether the node's result is its first operand's bytes under another shape.
bool IsAlias(const Graph& graph, const Node& node);

}  // namespace octavo
