#pragma once

#include <cstddef>
#include <string>

#include "graph/graph.h"

// What XNNPACK, LiteRT's default delegate, takes.
namespace octavo::quantize::litert {

inline constexpr size_t kMostJoined = 5;
inline constexpr int kMostAxes = 6;

// Whether it has the operator in this type at all.
bool DelegateHas(const OpDef& op, DataType type);

// Why it leaves the node, as a file has it, to LiteRT's own kernels. Empty if it takes the node.
std::string WhyNotDelegated(const Graph& graph, const Node& node);

}  // namespace octavo::quantize::litert
