#pragma once

#include "graph/graph.h"

namespace octavo {

// Moves each transpose past the nodes that can work in any layout, until it meets another and the
// two cancel. One that only moves axes of size 1 becomes a reshape, and one before a flattening
// goes into the weights of the dense layer after it.
//
// Inputs and outputs keep their ids and layouts. Shapes must be declared again afterwards.
void CancelTransposes(Graph& graph);

}  // namespace octavo
