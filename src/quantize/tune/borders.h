#pragma once

#include <cstdint>
#include <vector>

#include "graph/graph.h"
#include "quantize/calibrate/range.h"
#include "quantize/plan/plan.h"

// Where a tensor passes between float and 8 bits, a float MUL can give each channel its own factor.
// `extremes` has an entry for each value, and follows the changes.
namespace octavo::quantize {

// Factors pass neither a GELU nor most transposes. Where one of those feeds very uneven channels to
// a layer, these precisions leave it in float, which makes a border.
std::vector<NodePrecision> FloatBeforeUnevenOperands(const Graph& graph, const Plan& plan,
                                                     const std::vector<ChannelRanges>& extremes);

// Adds a MUL by ones at each border where Equalize may find use for it. Returns the precisions for
// the new list of nodes. `samples` is how many the extremes rest on.
std::vector<NodePrecision> AddBorderFactors(Graph& graph, const Plan& plan, int64_t samples,
                                            std::vector<ChannelRanges>& extremes);

// Whether the node is such a MUL. `first_added` is the first value that came with them.
bool IsBorderFactor(const Graph& graph, const Node& node, ValueId first_added);

// Takes out those whose factors are still ones.
void RemoveIdleFactors(Graph& graph, ValueId first_added, std::vector<NodePrecision>& precisions);

}  // namespace octavo::quantize
