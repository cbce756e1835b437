#pragma once

#include <span>
#include <vector>

#include "base/function_ref.h"
#include "graph/graph.h"
#include "octavo/session.h"

// How gains pass through the nodes between two layers.
namespace octavo::report {

// Element i of a tensor has gain i % size, or 1 if there are none. Padding has 0, since any gain
// suits it.
using Gains = std::vector<float>;

// With ones for those zeros. Empty if all are ones.
Gains Definite(Gains gains);

// Whether the node only multiplies each channel by a positive float constant.
bool IsChannelFactor(const Graph& graph, const Node& node);

// For a node that rescales with such a constant, or a layer norm: the gains that are left of
// `passed` beside the float model's node. `passed` is what PassGains gave.
Gains GainsFromFactors(const Graph& original, const Node& original_node, const Graph& quantized,
                       const Node& quantized_node, const Gains& passed);

// Sets the gains of the node's results from those of its operands. `tensor` gives an example of an
// operand that holds indices.
void PassGains(const Graph& graph, int index, FunctionRef<TensorView(ValueId)> tensor,
               const RunOptions& options, std::span<Gains> gains);

}  // namespace octavo::report
