#pragma once

#include "graph/graph.h"

namespace octavo::tflite {

// Makes each RECURRENCE a LOOP of dense layers. The format's own LSTM would keep its state from one
// run to the next.
void SpellOutRecurrences(Graph& graph);

}  // namespace octavo::tflite
