#include "train/reconstruct/block_trainer.h"

#include <algorithm>
#include <cmath>
#include <random>
#include <utility>

#include "passes/fuse.h"
#include "train/optimizer.h"

namespace octavo::train {
namespace {

// Adam's rates. Codes and biases are measured in steps, and the logarithms of steps are relative.
constexpr float kCodeRate = 0.02F;
constexpr float kBiasRate = 0.003F;
// Ranges move little, since the samples show only part of what a narrower one would clip.
constexpr float kRangeRate = 0.0001F;
// How far the largest code moves with its step.
constexpr float kWeightStepRate = 0.01F;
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

// A mask's infinities are the same in both models, and teach nothing.
float Miss(float result, float target) { return std::isfinite(target) ? result - target : 0; }

// Adam ignores the loss's scale, as long as gradients stay well above its epsilon.
float LossScale(const Lesson& lesson) {
  float largest = 1e-10F;
  for (const TensorView& target : lesson.targets) {
    if (target.dtype != DataType::kFloat32) continue;
    for (const float value : target.values<float>())
      largest = std::max(largest, std::abs(Miss(0, value)));
  }
  return 1e5F / largest / largest;
}

}  // namespace

BlockTrainer::BlockTrainer(Graph block, BlockVariables variables, std::span<const Lesson> lessons,
                           const RunOptions& options)
    : block_(std::move(block)),
      variables_(std::move(variables)),
      lessons_(lessons),
      options_(options),
      engine_(WithoutWeightQuantizers(block_, variables_), ListTrained(variables_),
              lessons[0].inputs, options),
      loss_scale_(LossScale(lessons[0])) {
  for (const auto& [layer, result_step] : variables_.layers) {
    weights_.emplace_back(block_.values[layer.weights],
                          block_.values[layer.log_steps].values<float>(), layer.grid);
    if (!variables_.learns_rounding) weights_.back().Settle();
  }
}

Graph BlockTrainer::Train(int64_t steps, uint64_t seed, FunctionRef<void()> on_step) && {
  Optimizer optimizer(Method::kAdam, options_);
  AddToOptimizer(optimizer);
  std::mt19937_64 random(seed);
  std::vector<size_t> batch(kLessonsInBatch);
  for (int64_t step = 1; step <= steps; ++step) {
    for (size_t& lesson : batch) lesson = random() % lessons_.size();
    ComputeGradients(batch);
    const float rate = CosineSchedule(step, steps, steps / 10);
    optimizer.Update(step, rate);
    // The pull ends stronger than Adam's stride, so no gradient can hold a code against it.
    const float progress = static_cast<float>(step) / (kSoftShare * static_cast<float>(steps));
    for (SoftWeights& weights : weights_) {
      weights.Pull(kCodeRate / 2 * progress * progress * progress);
      if (progress >= 1) weights.Settle();
    }
    on_step();
  }
  WriteWeights();
  engine_.Store(block_);
  for (size_t index = 0; index < weights_.size(); ++index) {
    block_.values[variables_.layers[index].layer.log_steps].data =
        SharedBytes(weights_[index].log_steps());
  }
  return std::move(block_);
}

void BlockTrainer::AddToOptimizer(Optimizer& optimizer) {
  const auto add = [&](ValueId id, float rate) {
    optimizer.Add(engine_.values(id), engine_.gradient(id), {&rate, 1});
  };
  for (const ValueId id : variables_.log_steps) add(id, kRangeRate);
  for (size_t index = 0; index < weights_.size(); ++index) {
    const auto& [layer, result_step] = variables_.layers[index];
    const auto codes = static_cast<float>(layer.grid.highest - layer.grid.lowest);
    weights_[index].AddTo(optimizer, kCodeRate, kWeightStepRate * 2 / codes);
    add(layer.bias, kBiasRate * result_step);
  }
}

void BlockTrainer::WriteWeights() {
  for (size_t index = 0; index < weights_.size(); ++index) {
    weights_[index].Write(engine_.values(variables_.layers[index].layer.weights));
  }
}

void BlockTrainer::ComputeGradients(std::span<const size_t> batch) {
  WriteWeights();
  std::vector<Shard> shards;
  shards.reserve(batch.size());
  for (const size_t lesson : batch) shards.push_back(lessons_[lesson].inputs);
  engine_.Step(shards, [&](const Outcome& outcome) {
    for (size_t index = 0; index < outcome.outputs.size(); ++index) {
      float* gradient = outcome.gradients[index];
      if (gradient == nullptr) continue;
      const std::span<const float> results = outcome.outputs[index].values<float>();
      const std::span<const float> targets =
          lessons_[batch[outcome.shard]].targets[index].values<float>();
      for (size_t i = 0; i < results.size(); ++i)
        gradient[i] += loss_scale_ * Miss(results[i], targets[i]);
    }
    return 0.0;
  });
  for (size_t index = 0; index < weights_.size(); ++index) {
    weights_[index].TakeGradient(engine_.gradient(variables_.layers[index].layer.weights));
  }
}

double SquaredDistance(std::span<const TensorView> results, std::span<const TensorView> targets) {
  double sum = 0;
  for (size_t index = 0; index < results.size(); ++index) {
    if (results[index].dtype != DataType::kFloat32) continue;
    const std::span<const float> wanted = targets[index].values<float>();
    const std::span<const float> got = results[index].values<float>();
    for (size_t i = 0; i < got.size(); ++i) {
      const double miss = Miss(got[i], wanted[i]);
      sum += miss * miss;
    }
  }
  return sum;
}

}  // namespace octavo::train
