#pragma once

#include "graph/module.h"
#include "octavo/inspect.h"

// ONNX Runtime on x86, with default options.
namespace octavo::quantize::ort {

// Whether it runs the node on uint8 codes, if that lies between DequantizeLinear and
// QuantizeLinear.
bool FusesCodes(const Graph& graph, const Node& node);

void Examine(const Module& file, TargetReport& report);

}  // namespace octavo::quantize::ort
