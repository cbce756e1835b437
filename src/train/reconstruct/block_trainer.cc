#include "train/reconstruct/block_trainer.h"

#include <algorithm>
#include <utility>

#include "passes/fuse.h"
#include "train/optimizer.h"

namespace octavo::train {
namespace {

// After this share of the steps the codes are whole, and the rest adapts to them.
constexpr float kSoftShare = 0.8F;

std::vector<ValueId> ListTrained(const BlockVariables& variables) {
  std::vector<ValueId> ids = variables.log_steps;
  for (const BlockLayer& each : variables.layers)
    ids.insert(ids.end(), {each.layer.weights, each.layer.bias});
  return ids;
}

// The layers read their weights as they are, since SoftWeights does the rounding.
Graph WithoutWeightQuantizers(Graph block, const BlockVariables& variables) {
  const std::vector<int> producers = FindProducers(block);
  for (Node& node : block.nodes) {
    if (node.op->scales != ScaleRule::kWeighted || producers[node.inputs[kWeightsSlot]] < 0)
      continue;
    const ValueId source = block.nodes[producers[node.inputs[kWeightsSlot]]].inputs[0];
    const auto owns = [&](const BlockLayer& each) { return each.layer.weights == source; };
    if (std::ranges::any_of(variables.layers, owns)) node.inputs[kWeightsSlot] = source;
  }
  return block;
}

}  // namespace

BlockTrainer::BlockTrainer(Graph block, BlockVariables variables, const Shard& example,
                           const RunOptions& options)
    : block_(std::move(block)),
      variables_(std::move(variables)),
      options_(options),
      engine_(WithoutWeightQuantizers(block_, variables_), ListTrained(variables_), example,
              options) {
  for (const auto& [layer, result_step] : variables_.layers) {
    weights_.emplace_back(block_.values[layer.weights],
                          block_.values[layer.log_steps].values<float>(), layer.grid);
  }
}

Graph BlockTrainer::Train(int64_t steps, const BlockRates& rates,
                          FunctionRef<void(Engine&)> teach) && {
  Optimizer optimizer(Method::kAdam, options_);
  AddToOptimizer(optimizer, rates);
  for (int64_t step = 1; step <= steps; ++step) {
    WriteWeights();
    teach(engine_);
    for (size_t index = 0; index < weights_.size(); ++index)
      weights_[index].TakeGradient(engine_.gradient(variables_.layers[index].layer.weights));
    const float rate = CosineSchedule(step, steps, steps / 10);
    optimizer.Update(step, rate);
    // The pull ends stronger than Adam's stride, so no gradient can hold a code against it.
    const float progress = static_cast<float>(step) / (kSoftShare * static_cast<float>(steps));
    for (SoftWeights& weights : weights_) {
      weights.Pull(rates.code / 2 * progress * progress * progress);
      if (progress >= 1) weights.Settle();
    }
  }
  WriteWeights();
  engine_.Store(block_);
  for (size_t index = 0; index < weights_.size(); ++index) {
    block_.values[variables_.layers[index].layer.log_steps].data =
        SharedBytes(weights_[index].log_steps());
  }
  return std::move(block_);
}

void BlockTrainer::AddToOptimizer(Optimizer& optimizer, const BlockRates& rates) {
  const auto add = [&](ValueId id, float rate) {
    optimizer.Add(engine_.values(id), engine_.gradient(id), {&rate, 1});
  };
  for (const ValueId id : variables_.log_steps) add(id, rates.range);
  for (size_t index = 0; index < weights_.size(); ++index) {
    const auto& [layer, result_step] = variables_.layers[index];
    const auto codes = static_cast<float>(layer.grid.highest - layer.grid.lowest);
    weights_[index].AddTo(optimizer, rates.code, rates.weight_step * 2 / codes);
    add(layer.bias, rates.bias * result_step);
  }
}

void BlockTrainer::WriteWeights() {
  for (size_t index = 0; index < weights_.size(); ++index) {
    weights_[index].Write(engine_.values(variables_.layers[index].layer.weights));
  }
}

}  // namespace octavo::train
