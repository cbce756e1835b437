#pragma once

#include "graph/graph.h"

// The recurrent operators of .tflite files, in float, as general ones. Each pass returns whether it
// has changed the graph, and leaves alone a node that is flawed or has rarer features.
namespace octavo {

// Whether a run goes on from the one before, or starts from zeros.
enum class LstmState { kKept, kFresh };

// Makes each a RECURRENCE.
bool SpellOutLstms(Graph& graph, LstmState state);

// Makes each a dense layer, and a weighted sum over a variable.
bool SpellOutSvdfs(Graph& graph);

}  // namespace octavo
