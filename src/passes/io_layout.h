#pragma once

#include "graph/graph.h"

namespace octavo {

// Makes the inputs and outputs that are NCHW images NHWC, and so drops their transposes. They are
// the ones that the graph turns for its image operators. All keep their ids and names.
void UseChannelsLastIo(Graph& graph);

}  // namespace octavo
