#pragma once

#include <cstddef>
#include <map>
#include <string>
#include <vector>

#include "quantize/draft.h"

// Each branch and loop body that has a layer is quantized as a graph of its own, on what it is
// given while the model runs. Its inputs and outputs stay float.
namespace octavo::quantize {

struct IntegerBodies {
  // By their place among all bodies, each counted before those inside it. Those are still float.
  std::map<size_t, Graph> graphs;
  std::vector<FloatLayer> float_layers;
  std::vector<RaisedLayer> raised;
  std::vector<std::string> warnings;
};

// Calibrates on the draft's samples. Each body's layers climb to the default floor for its own
// outputs. If the model then misses the recipe's Goal, all bodies are raised together.
IntegerBodies QuantizeBodies(const Draft& draft, const Recipe& recipe);

// `graph` is from the same draft.
Graph WithBodies(Graph graph, const IntegerBodies& bodies);

}  // namespace octavo::quantize
