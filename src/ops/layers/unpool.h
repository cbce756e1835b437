#pragma once

#include "ops/layers/pool.h"

// MediaPipe's pair of pools, which have Pool. A position is a float: the index of a cell in its
// window, row by row.
namespace octavo::ops {

// Operand: image [N, H, W, C]. Results: the maxima; their positions.
extern const OpDef kMaxPoolWithPositions;
// Operands: those two. The result has each value at its position, and zeros elsewhere.
extern const OpDef kMaxUnpool;

}  // namespace octavo::ops
