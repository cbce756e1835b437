#pragma once

#include "graph/graph.h"

// For a few operators, TensorFlow Lite works a multiplier out in float32 and tflite-micro in
// double. A value close to the middle between two steps then goes to either side.
namespace octavo::quantize::micro {

// Whether the two give the same results for all operands.
bool MultipliersAgree(const Graph& graph, const Node& node);

// Moves scales up until they do, by a few parts in a million for int8. Tensors that had one scale
// still have one.
void MakeMultipliersAgree(Graph& graph);

}  // namespace octavo::quantize::micro
