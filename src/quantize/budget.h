#pragma once

#include <cstdint>

#include "octavo/session.h"

namespace octavo::quantize {

// What quantizing and comparing may hold of samples and their tensors, in bytes. Sample counts
// follow from these. Together they are under a quarter of the limit on memory, which leaves the
// rest to the models themselves.
struct Budget {
  explicit Budget(const RunOptions& run)
      : samples(run.max_memory / 64), outputs(run.max_memory / 64), tensors(run.max_memory / 8) {}

  // The samples that calibration keeps.
  uint64_t samples;
  // The float model's outputs for one set of samples.
  uint64_t outputs;
  // Tensors from inside the model, for tuning or for measuring layers.
  uint64_t tensors;
};

}  // namespace octavo::quantize
