#pragma once

#include <utility>
#include <vector>

#include "graph/graph.h"

namespace octavo::quantize {

// The real inputs and outputs that look like one state, which a caller feeds back: they have one
// shape, and either like names or no other partner. The first input counts only by its name, since
// a denoiser's result has its shape too.
std::vector<std::pair<ValueId, ValueId>> FindStates(const Graph& graph);

}  // namespace octavo::quantize
