#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "base/function_ref.h"
#include "graph/graph.h"
#include "octavo/session.h"
#include "train/engine.h"
#include "train/reconstruct/soft_weights.h"
#include "train/rewrite/simulation.h"

namespace octavo::train {

// What a block gets for one sample, and what it should make of that.
struct Lesson {
  Shard inputs;
  std::vector<TensorView> targets;
};

inline constexpr int64_t kLessonsInBatch = 16;

struct BlockLayer {
  SimulatedLayer layer;
  // About one 8-bit step of its result, which its bias is measured in.
  float result_step = 0;
};

// What to train in a block of a simulation.
struct BlockVariables {
  std::vector<BlockLayer> layers;
  std::vector<ValueId> log_steps;
  // Otherwise the weights keep their codes, and only their steps change.
  bool learns_rounding = true;
};

// Brings a block's results closer to the targets, by their squared distance.
class BlockTrainer {
 public:
  // Throws if a gradient would have to pass an operator that has none. The lessons must stay.
  BlockTrainer(Graph block, BlockVariables variables, std::span<const Lesson> lessons,
               const RunOptions& options);

  // The block with new data for its variables. `on_step` is called after each step.
  Graph Train(int64_t steps, uint64_t seed, FunctionRef<void()> on_step) &&;

 private:
  void AddToOptimizer(Optimizer& optimizer);
  void ComputeGradients(std::span<const size_t> batch);
  void WriteWeights();

  Graph block_;
  BlockVariables variables_;
  std::span<const Lesson> lessons_;
  RunOptions options_;
  Engine engine_;
  std::vector<SoftWeights> weights_;
  float loss_scale_;
};

// The sum of the squared differences between two lists of tensors, where the targets are finite
// floats.
double SquaredDistance(std::span<const TensorView> results, std::span<const TensorView> targets);

}  // namespace octavo::train
