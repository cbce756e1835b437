#pragma once

#include <memory>

#include "runtime/chains/tail.h"
#include "runtime/layers/layer_task.h"

namespace octavo {

// The number of strides that hold a result along an axis.
int64_t CountBlocks(const ops::WindowAxis& axis);

// Runs a layer whose channels are a whole block of the result's pixels, as [row][column][channel],
// and unfolds those. `blocks` gives the result's size as its input, and the block's as its stride.
// Null if the layer is left to its reference.
std::unique_ptr<Task> MakeUnfoldingTask(const Workspace& workspace, const HeadStep& step,
                                        const LayerForms& forms, Layer layer,
                                        const ops::PlacedWindow& blocks);

}  // namespace octavo
