#pragma once

#include "graph/graph.h"
#include "octavo/rewrite.h"

// The rewrite of TensorFlow's contrib.quantize. It folds batch norms and then places quantizers.
// Values keep their ids, and the id of a tensor that gets a quantizer passes to the rounded one.
namespace octavo::train {

// The ranges and the moving statistics are state, which running the graph updates.
Graph TrainingGraph(Graph graph, const RewriteOptions& options);

// They are constants, which take their values from `variables` where it has them.
Graph EvaluationGraph(Graph graph, const RewriteOptions& options, const Variables& variables);

}  // namespace octavo::train
