#pragma once

#include <array>
#include <cstddef>
#include <span>
#include <vector>

#include "quantize/draft.h"
#include "quantize/measure/harm.h"

namespace octavo::quantize {

// One rounding in the integer model: of a tensor, or of a layer's weights.
struct NoiseSource {
  // It is as coarse as the lowest rung among these.
  std::vector<size_t> nodes;
  // For each Precision, the harm on an average sample.
  std::array<double, 4> harm{};
};

// Measures them on the draft's first samples. If a run's tensors do not fit in memory, each counts
// by its own noise instead.
std::vector<NoiseSource> MeasureNoiseSources(const Draft& draft,
                                             std::span<const Tolerance> tolerances,
                                             const Recipe& recipe);

}  // namespace octavo::quantize
