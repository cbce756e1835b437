#pragma once

#include "formats/onnx/read/graph_builder.h"
#include "ops/layers/pool.h"

// The pool operators take no dilation, so these look each tap up: down, and then across. The image
// is channels-last, and the window's padding is not kSame.
namespace octavo::onnx {

ValueId DilatedMaximum(GraphBuilder& graph, ValueId image, const ops::Pool& pool);
// The element of `places` at the first maximum of each window, row by row.
ValueId PlacesOfMaxima(GraphBuilder& graph, ValueId image, ValueId places, const ops::Pool& pool);

// What a window's sum is divided by.
enum class Divisor : uint8_t { kNone, kCells, kWithPadding };
ValueId DilatedSum(GraphBuilder& graph, ValueId image, const ops::Pool& pool, Divisor divisor);

}  // namespace octavo::onnx
