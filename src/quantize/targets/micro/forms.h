#pragma once

#include <cstdint>

#include "graph/graph.h"

// Puts what tflite-micro lacks in terms of what it has.
namespace octavo::quantize::micro {

// Before calibration, where the new tensors need ranges: layer norm, division, powers and the like.
void UseFloatForms(Graph& graph, uint64_t max_memory);

// Afterwards: clamps, functions of one value, and ways to move values.
void UseIntegerForms(Graph& graph);
// Whether that has a form for the node in this type.
bool HasIntegerForm(const Node& node, DataType type);

}  // namespace octavo::quantize::micro
