#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <vector>

#include "octavo/session.h"
#include "quantize/calibrate/sample_runner.h"
#include "quantize/measure/harm.h"

namespace octavo::quantize {

// Runs samples through a float graph and their gradients back, one at a time.
class GradientRunner {
 public:
  // The tolerances must stay.
  GradientRunner(Graph graph, std::span<const Tolerance> tolerances, const RunOptions& options);

  // Shows `visit` each tensor that reaches the outputs. Returns false, and shows nothing, if the
  // tensors of one run take more than half the limit on memory.
  bool Run(const Sample& sample, uint64_t seed,
           FunctionRef<void(ValueId, std::span<const float> gradient)> visit);
  // During Run. It has no data for a constant.
  TensorView At(ValueId id) const;

  // Shows every tensor, and keeps none.
  void Watch(const Sample& sample, FunctionRef<void(ValueId, const TensorView&)> visit);

 private:
  Graph graph_;
  std::span<const Tolerance> tolerances_;
  RunOptions options_;
  std::vector<ValueId> watched_;
  Runner runner_;
  std::map<ValueId, Tensor> tensors_;
};

}  // namespace octavo::quantize
