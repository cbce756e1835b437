#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "graph/graph.h"
#include "octavo/session.h"
#include "quantize/draft.h"
#include "runtime/runner.h"
#include "train/engine.h"

namespace octavo::train {

// The loss. Each real output is distilled from the float model's: by Kullback-Leibler divergence if
// it comes from a softmax, and otherwise by its squared error over its power. Labels add
// cross-entropy on one output.
class Objective {
 public:
  Objective(const quantize::Draft& draft, std::optional<size_t> labelled_output,
            const RunOptions& options);

  // What the trained graph must have as its outputs. For a softmax, its logits.
  const std::vector<ValueId>& outputs() const { return outputs_; }
  // About the loss of a model that has learned nothing.
  double ignorant_loss() const { return ignorant_loss_; }

  // The mean loss of one shard's samples times `share`. Adds the gradient of that to the outcome's.
  double Judge(const Shard& inputs, std::span<const int64_t> labels, const Outcome& outcome,
               float share);

 private:
  struct Head {
    // Multiplies the logits. 0 if the values are not logits.
    float beta = 0;
    // The length of a row of logits.
    int64_t classes = 0;
    bool is_labelled = false;
    // The mean square of the float model's values.
    double power = 0;
  };

  void Measure(std::span<const quantize::Sample> samples);

  std::vector<ValueId> outputs_;
  std::vector<Head> heads_;
  // One for each thread.
  std::vector<Runner> teachers_;
  double ignorant_loss_ = 0;
};

}  // namespace octavo::train
