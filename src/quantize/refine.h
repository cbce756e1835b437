#pragma once

#include "graph/graph.h"
#include "octavo/quantize.h"
#include "quantize/draft.h"
#include "quantize/statistics.h"

namespace octavo::quantize {

// The post-training draft for a graph from Prepare. Unless the effort is kFast, it equalizes
// channels, chooses ranges by error and tunes the layers, and keeps each of these steps unless the
// outputs get worse on the held-out samples.
Draft MakeDraft(Graph graph, Statistics&& statistics, const QuantizeOptions& options);

}  // namespace octavo::quantize
