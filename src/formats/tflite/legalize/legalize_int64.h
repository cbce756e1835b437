#pragma once

#include "graph/graph.h"
#include "passes/rewriter.h"

namespace octavo::tflite {

// LiteRT divides and raises only int32. This replaces such a node on int64 with operators that keep
// all the bits. False for other nodes, and where int32 is sure to do.
bool SpellOutInt64(Rewriter& graph, const Node& node);

}  // namespace octavo::tflite
