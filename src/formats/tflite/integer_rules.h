#pragma once

#include <optional>
#include <string>
#include <vector>

#include "graph/graph.h"
#include "ops/op.h"

namespace octavo::tflite {

// The scale that the format gives the results under this rule, if it fixes one.
std::optional<Quantization> FixedScale(ScaleRule rule, DataType type);

bool LiteRtTakesInt4Weights(const OpDef& op, DataType activations);

// Rewrites the nodes with Rounding::kHalfEven as what LiteRT runs: operands of one type, symmetric
// int8 or single-scale uint8 weights, and the result scales that the format fixes. A node that has
// no such form computes in float. Inputs and outputs keep their types. `warnings` says what
// changed.
void UseFixedPoint(Graph& graph, std::vector<std::string>& warnings);

}  // namespace octavo::tflite
