#pragma once

#include <cstdint>
#include <vector>

#include "base/function_ref.h"
#include "graph/graph.h"
#include "octavo/session.h"
#include "train/engine.h"
#include "train/reconstruct/soft_weights.h"
#include "train/rewrite/simulation.h"

namespace octavo::train {

struct BlockLayer {
  SimulatedLayer layer;
  // About one 8-bit step of its result, which its bias is measured in.
  float result_step = 0;
};

// What to train in a block of a simulation.
struct BlockVariables {
  std::vector<BlockLayer> layers;
  std::vector<ValueId> log_steps;
};

// Adam's rates. Codes and biases are measured in steps, and the logarithms of steps are relative.
struct BlockRates {
  float code = 0;
  float bias = 0;
  float range = 0;
  // How far the largest code moves with its step.
  float weight_step = 0;
};

// Learns the codes, steps and biases of a block's layers, and its ranges.
class BlockTrainer {
 public:
  // Throws if a gradient would have to pass an operator that has none.
  BlockTrainer(Graph block, BlockVariables variables, const Shard& example,
               const RunOptions& options);

  // The block with new data for its variables. `teach` makes the engine take a step on a batch.
  Graph Train(int64_t steps, const BlockRates& rates, FunctionRef<void(Engine&)> teach) &&;

 private:
  void AddToOptimizer(Optimizer& optimizer, const BlockRates& rates);
  void WriteWeights();

  Graph block_;
  BlockVariables variables_;
  RunOptions options_;
  Engine engine_;
  std::vector<SoftWeights> weights_;
};

}  // namespace octavo::train
