#pragma once

#include <cstddef>
#include <vector>

#include "graph/module.h"

namespace octavo::tflite {

// A .tflite file, with each operator at the lowest version that fits it. What the format lacks is
// spelled out, and values that nothing uses are left out. The same module always gives the same
// bytes.
std::vector<std::byte> Write(const Module& module);

// Whether a .tflite file can hold this operator, as it is or spelled out.
bool HasOperator(const OpDef& op);

// Whether LiteRT can run a file in which `op` computes on this element type.
bool LiteRtHasKernel(const OpDef& op, DataType activations);

}  // namespace octavo::tflite
