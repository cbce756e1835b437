#include "train/trainer.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/arithmetic.h"
#include "base/error.h"
#include "base/hash.h"
#include "base/spelling.h"
#include "gradients/operation.h"
#include "passes/recurrent.h"
#include "quantize/plan/encoding.h"

namespace octavo::train {
namespace {

// By default there are as many epochs as show about this many samples.
constexpr int64_t kDefaultSamplesSeen = 40'000;
constexpr int64_t kFewestDefaultEpochs = 2;
constexpr int64_t kMostDefaultEpochs = 40;
constexpr int64_t kStepsPerWarmUpStep = 50;
constexpr double kLossDecay = 0.95;
// The loss's curvature along a weight is about this times a sample's squared gradient over its
// loss.
constexpr double kDampening = 4;

// The optimizer's units for the logarithm of a step, and for a bias as a share of its result's
// range.
constexpr float kLogStepUnit = 0.03;
constexpr float kBiasUnitPerRange = 0.005;

// Small samples share a shard, which reads the weights once for all. But its tensors should stay in
// the cache, and a batch should have enough shards for several threads.
constexpr uint64_t kMostShardBytes = 2 << 20;
constexpr int64_t kFewestShards = 8;

int64_t DefaultEpochs(const TrainingData& data) {
  return std::clamp(CeilDiv(kDefaultSamplesSeen, std::ssize(data.training) * data.samples_per_item),
                    kFewestDefaultEpochs, kMostDefaultEpochs);
}

// Coarse weights have further to go. Labels give a noisier gradient than the float model does.
double DefaultRate(const quantize::Draft& draft, const TrainingData& data,
                   OptimizerType optimizer) {
  const bool four_bit = std::ranges::count(draft.plan.four_bit, true) > 0;
  const double rate = !four_bit ? 0.001 : data.labels.empty() ? 0.01 : 0.002;
  return optimizer == OptimizerType::kAdam ? rate : 3 * rate;
}

SimulationOptions SimulationFor(const quantize::Draft& draft, const Graph& original,
                                const FinetuneOptions& options) {
  if (options.freeze_bn_delay <= 1) return {options.quant_delay};
  return {options.quant_delay, RestoreNorms(draft, original, options.quantize.run),
          options.freeze_bn_delay};
}

std::vector<ValueId> TrainableValues(const Simulation& simulation) {
  std::vector<ValueId> values;
  for (const SimulatedLayer& layer : simulation.layers()) {
    values.insert(values.end(), {layer.weights, layer.log_steps, layer.bias, layer.gamma});
  }
  for (const SimulatedRange& range : simulation.ranges()) values.push_back(range.log_step);
  std::erase(values, kAbsent);
  return values;
}

// For each weight, the root mean square of its channel's.
std::vector<float> ChannelSizes(const Value& weights, int axis) {
  const int64_t channels = weights.type.shape[axis];
  const int64_t per_channel = weights.type.shape.count() / channels;
  std::vector<double> squares(channels);
  quantize::ForEachStretch(weights, axis, [&](size_t channel, std::span<const float> stretch) {
    for (const double weight : stretch) squares[channel] += weight * weight;
  });
  std::vector<float> sizes;
  quantize::ForEachStretch(weights, axis, [&](size_t channel, std::span<const float> stretch) {
    sizes.insert(sizes.end(), stretch.size(), std::sqrt(squares[channel] / per_channel));
  });
  return sizes;
}

// Tensors for so many items, one after the other along their first axes.
std::vector<Tensor> MakeShardTensors(std::span<const TensorView> form, int64_t items) {
  std::vector<Tensor> tensors;
  for (TensorView input : form) {
    if (items > 1) input.shape[0] *= items;
    tensors.emplace_back(input.dtype, input.shape);
  }
  return tensors;
}

}  // namespace

Trainer::Trainer(const quantize::Draft& draft, const Graph& original, const TrainingData& data,
                 const FinetuneOptions& options)
    : draft_(draft),
      data_(data),
      options_(options),
      batch_items_(
          std::min(CeilDiv(options.batch_size, data.samples_per_item), std::ssize(data.training))),
      epochs_(options.epochs.value_or(DefaultEpochs(data))),
      rate_(options.learning_rate.value_or(DefaultRate(draft, data, options.optimizer))),
      // A label need not hold for a mirrored or mixed image.
      augmentation_(data.labels.empty() ? Augmentation::For(data.file.form()) : std::nullopt),
      objective_(draft, data.labelled_output, options.quantize.run),
      simulated_(SimulationFor(draft, original, options)),
      simulation_(draft, simulated_),
      engine_(MakeBatchEngine()),
      optimizer_(options.optimizer == OptimizerType::kAdam ? Method::kAdam : Method::kMomentum,
                 options.quantize.run) {
  AddVariables();
  start_hash_ = HashBytes(Variables());
}

Engine Trainer::MakeEngine(const Simulation& simulation, int64_t shard_items) const {
  if (simulation.layers().empty())
    Fail("no layer with weights can be quantized, so there is nothing to train");
  Graph graph = simulation.graph();
  graph.outputs = objective_.outputs();
  SpellOutLstms(graph, LstmState::kFresh);
  const std::vector<Tensor> example = MakeShardTensors(data_.file.form(), shard_items);
  return {graph, TrainableValues(simulation), quantize::ViewsOfSample(example),
          options_.quantize.run};
}

// A trial on the first batch, with one item to a shard, gives the loss to start from and the size
// of a shard.
Engine Trainer::MakeBatchEngine() {
  Engine trial = MakeEngine(Simulation(draft_), 1);
  LoadBatch(trial.pool());
  loss_ = starting_loss_ =
      trial.Evaluate(batch_, [&](const Outcome& outcome) { return Judge(outcome); });

  const Graph& graph = draft_.graph;
  const auto has_open_batch = [&](ValueId id) { return graph.values[id].is_open(0); };
  if (std::ranges::all_of(graph.inputs, has_open_batch) &&
      std::ranges::all_of(objective_.outputs(), has_open_batch)) {
    shard_items_ = std::max<int64_t>(
        std::min<int64_t>(batch_items_ / kFewestShards, kMostShardBytes / trial.shard_bytes()), 1);
    while (batch_items_ % shard_items_ != 0) --shard_items_;
    tensors_.clear();
  }
  return MakeEngine(simulation_, shard_items_);
}

void Trainer::AddVariables() {
  const auto add = [&](ValueId id, const std::vector<float>& units) {
    optimizer_.Add(engine_.values(id), engine_.gradient(id), units);
  };
  const Graph& graph = simulation_.graph();
  const auto add_weights = [&](const SimulatedLayer& layer) {
    add(layer.weights, ChannelSizes(graph.values[layer.weights], layer.grid.axis));
  };
  // With a batch norm, it is not the trained weights that are rounded but their folded form.
  for (const SimulatedLayer& layer : simulation_.layers()) {
    if (layer.gamma != kAbsent) continue;
    add_weights(layer);
    rounded_.emplace_back(engine_, layer, graph.values[layer.weights].type.shape,
                          gradients::TrainingKernelSet(options_.quantize.run.kernels).training);
  }
  for (const SimulatedLayer& layer : simulation_.layers()) {
    const ValueId result = draft_.graph.nodes[layer.node].outputs[0];
    add(layer.log_steps, {kLogStepUnit});
    add(layer.bias, {kBiasUnitPerRange * draft_.ranges[result].magnitude()});
    if (layer.gamma == kAbsent) continue;
    add_weights(layer);
    add(layer.gamma, ChannelSizes(graph.values[layer.gamma], 0));
  }
  for (const SimulatedRange& range : simulation_.ranges()) add(range.log_step, {kLogStepUnit});
}

void Trainer::LoadBatch(ThreadPool& pool) {
  const int64_t first = step_ % steps_per_epoch() * batch_items_;
  if (first == 0 || order_.empty()) {
    order_ = Random(options_.quantize.seed, Random::Use::kShuffling, step_ / steps_per_epoch())
                 .Permutation(std::ssize(data_.training));
  }
  if (tensors_.empty()) {
    tensors_.assign(batch_items_ / shard_items_, MakeShardTensors(data_.file.form(), shard_items_));
    batch_.resize(tensors_.size());
    std::ranges::transform(tensors_, batch_.begin(), quantize::ViewsOfSample);
    if (!data_.labels.empty()) labels_.resize(batch_items_ * data_.samples_per_item);
  }
  pool.Run(batch_items_, [&](int64_t place, int) {
    LoadItem(place, data_.training[order_[first + place]], tensors_[place / shard_items_]);
  });
}

void Trainer::LoadItem(int64_t place, int64_t item, std::span<Tensor> shard) {
  const auto target = [&](size_t input) {
    return shard[input].bytes().data() +
           place % shard_items_ * data_.file.form()[input].byte_size();
  };
  if (!labels_.empty()) {
    const int64_t count = data_.samples_per_item;
    std::copy_n(&data_.labels[item * count], count, &labels_[place * count]);
  }
  Random random(options_.quantize.seed, Random::Use::kAugmenting, step_ * batch_items_ + place);
  if (!augmentation_) {
    for (size_t input = 0; input < shard.size(); ++input)
      data_.file.Read(item, input, target(input));
    return;
  }
  std::vector<Tensor> latest;
  const auto read = [&](int64_t index) {
    latest = data_.file.Read(index);
    return latest[0].values<float>().data();
  };
  augmentation_->MakeVariant(
      random, read(item),
      [&] { return read(data_.training[random.Below(std::ssize(data_.training))]); },
      reinterpret_cast<float*>(target(0)));
}

double Trainer::Judge(const Outcome& outcome) {
  const size_t labels = labels_.size() / batch_.size();
  return objective_.Judge(batch_[outcome.shard],
                          std::span(labels_).subspan(outcome.shard * labels, labels), outcome,
                          1.0F / batch_.size());
}

void Trainer::Step() {
  LoadBatch(engine_.pool());
  const double loss = engine_.Step(batch_, [&](const Outcome& outcome) { return Judge(outcome); });
  ++step_;
  loss_ += (1 - kLossDecay) * (loss - loss_);
  // Quantizers clamp, so a ruined model's loss often stays finite.
  if (!(loss_ < 2 * starting_loss_ + objective_.ignorant_loss() / 2)) {
    Fail("{}", DescribeDivergence());
  }
  Update();
  if (step_ % steps_per_epoch() != 0) return;
  for (const ValueId id : TrainableValues(simulation_)) {
    if (!quantize::FiniteRange(engine_.values(id))) Fail("{}", DescribeDivergence());
  }
}

void Trainer::Update() {
  const float rate = rate_ * CosineSchedule(step_, steps(), steps() / kStepsPerWarmUpStep);
  if (step_ < options_.quant_delay) return optimizer_.Update(step_, rate);
  for (RoundedWeights& weights : rounded_) weights.BeforeUpdate();
  optimizer_.Update(step_, rate);
  // A gradient is taken at a weight's code. At the weight itself it would be larger by the loss's
  // curvature times their distance, and this is what Adam would make of that term.
  const float pull =
      rate * kDampening * batch_items_ * data_.samples_per_item / std::max(loss_, 1e-12);
  for (size_t index = 0; index < rounded_.size(); ++index) {
    rounded_[index].AfterUpdate(pull, optimizer_.GradientSizes(index, step_));
  }
}

std::string Trainer::DescribeDivergence() const {
  return Format(
      "training diverged: by step {} the loss went from {:.3g} to {:.3g}. Try {}, and check that "
      "the data is prepared as the model expects",
      step_, starting_loss_, loss_,
      OptionName(
          "learning_rate",
          Format("{:.2g}", std::min(rate_ / 10, DefaultRate(draft_, data_, options_.optimizer)))));
}

std::vector<std::byte> Trainer::Variables() {
  std::vector<std::byte> bytes;
  for (const ValueId id : engine_.variables()) {
    const std::span<const std::byte> held = engine_.bytes(id);
    bytes.insert(bytes.end(), held.begin(), held.end());
  }
  return bytes;
}

quantize::Draft Trainer::Learned(std::span<const std::byte> variables) {
  Graph graph = simulation_.graph();
  for (const ValueId id : engine_.variables()) {
    const size_t size = engine_.bytes(id).size();
    graph.values[id].data = SharedBytes(std::vector(variables.begin(), variables.begin() + size));
    variables = variables.subspan(size);
  }
  return simulation_.Learned(graph);
}

}  // namespace octavo::train
