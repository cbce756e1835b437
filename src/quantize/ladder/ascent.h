#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "quantize/ladder/costs.h"
#include "quantize/ladder/sources.h"

namespace octavo::quantize {

// Some nodes, each with the rung that it moves up to, and what is expected after that.
struct AscentStep {
  std::vector<std::pair<size_t, Precision>> raised;
  double harm = 0;
  double cycles = 0;
  // Of the weights.
  double bytes = 0;
};

// The order in which the draft's nodes climb: always those that take away most harm for their cost
// in time and size. The first step raises nothing, and the last leaves one product in integers.
// Nodes that are not `free` stay where they are.
std::vector<AscentStep> PlanAscent(const Draft& draft, const std::vector<bool>& free,
                                   std::span<const NoiseSource> sources, const Costs& costs,
                                   Precision highest);

}  // namespace octavo::quantize
