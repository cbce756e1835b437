#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "base/function_ref.h"

namespace octavo {

// The indices of `count` nodes, each after its `sources` and otherwise in the file's order. For a
// node that depends on itself, `at_node` is handed work that throws, and adds the node's name.
std::vector<size_t> OrderNodes(size_t count, FunctionRef<std::span<const size_t>(size_t)> sources,
                               FunctionRef<void(size_t, FunctionRef<void()>)> at_node);

}  // namespace octavo
