#pragma once

#include "graph/graph.h"

namespace octavo {

// Rewrites operators with constant weights as the layers that have fast kernels, with the same
// results: TRANSPOSE_CONV as CONV_2D, and BATCH_MATMUL by one matrix as FULLY_CONNECTED. Also
// spells out nodes that compute in float between quantized tensors, where that makes them faster.
//
// The graph must be specialized, and if this returns true it must be specialized again.
bool ExpandToLayers(Graph& graph);

}  // namespace octavo
