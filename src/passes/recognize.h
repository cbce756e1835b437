#pragma once

#include "graph/graph.h"

namespace octavo {

// Finds float functions that are spelled out in arithmetic, with their operands in any order. GELU
// and hard-swish become one node each, and SiLU becomes x * LOGISTIC(x).
void RecognizeActivations(Graph& graph);

// The same for layer normalization along the last axis, with its scale and offset.
void RecognizeLayerNorms(Graph& graph);

}  // namespace octavo
