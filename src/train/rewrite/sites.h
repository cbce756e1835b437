#pragma once

#include <map>
#include <string>

#include "graph/graph.h"

namespace octavo::train {

// A tensor that gets a quantizer with a moving-average range.
struct ActivationSite {
  std::string name;
  float initial_min = -6;
  bool may_be_symmetric = true;
};

// Where a graph whose batch norms are folded gets its quantizers, and what they are called.
struct Sites {
  // By the result of the layer that reads the weights.
  std::map<ValueId, std::string> weights;
  std::map<ValueId, ActivationSite> activations;
};

// Leaves out what is quantized already and, unless `scope` is empty, what lies outside it.
Sites FindSites(const Graph& graph, const std::string& scope);

}  // namespace octavo::train
