#include "train/reconstruct/reconstruct.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <optional>
#include <set>
#include <utility>

#include "base/error.h"
#include "passes/prune.h"
#include "passes/specialize.h"
#include "quantize/judge.h"
#include "quantize/tuning.h"
#include "train/reconstruct/block_trainer.h"
#include "train/reconstruct/blocks.h"

namespace octavo::train {
namespace {

using quantize::Draft;
using quantize::Sample;

// Each block is trained for so many passes over the fitting samples, and so is the whole model.
constexpr int64_t kBlockEpochs = 24;
constexpr int64_t kWholeEpochs = 8;

// For each sample, the tensors that are still needed.
using Cut = std::vector<std::map<ValueId, Tensor>>;

std::vector<TensorView> Pick(const Cut& cut, size_t sample, const std::vector<ValueId>& ids) {
  std::vector<TensorView> views;
  views.reserve(ids.size());
  for (const ValueId id : ids) views.push_back(cut[sample].at(id).view());
  return views;
}

// Only samples of the same shapes can share a batch.
quantize::TuningSamples ChooseAlikeSamples(const Draft& draft, uint64_t max_memory) {
  const quantize::TuningSamples chosen = quantize::ChooseTuningSamples(draft, max_memory);
  quantize::TuningSamples alike;
  for (size_t index = 0; index < chosen.all.size(); ++index) {
    const Sample& sample = *chosen.all[index];
    if (!std::ranges::equal(sample, draft.samples[0], {}, &Tensor::shape, &Tensor::shape)) continue;
    alike.all.push_back(&sample);
    if (index < chosen.fitting) ++alike.fitting;
  }
  return alike;
}

class Reconstruction {
 public:
  Reconstruction(const Draft& draft, const quantize::TuningSamples& samples,
                 const QuantizeOptions& options)
      : draft_(draft),
        samples_(samples),
        options_(options),
        simulation_(draft),
        learned_(simulation_.graph()),
        specialized_(Specialize(draft.graph, quantize::ViewsOfSample(draft.samples[0]),
                                options.run.max_memory)) {
    PruneNodes(specialized_);
  }

  // Each block gets what the blocks before it really give, and so can make up for their errors.
  Draft LearnBlocks(std::vector<std::string>& warnings) && {
    const std::vector<Block> blocks = SplitIntoBlocks(specialized_);
    total_steps_ = Steps(kBlockEpochs) * std::ssize(blocks);
    Cut real = Inputs();
    Cut rounded = real;
    std::set<ValueId> claimed;
    for (const Block& block : blocks) {
      Advance(draft_.graph, block, real);
      BlockVariables variables = VariablesOf(block);
      // A step that several blocks share is the first one's to learn.
      std::erase_if(variables.log_steps, [&](ValueId id) { return !claimed.insert(id).second; });
      const auto obstacle = Learn(block, std::move(variables), rounded, real, Steps(kBlockEpochs));
      if (obstacle)
        warnings.push_back("a block keeps the default rounding and ranges: " + *obstacle);
      Advance(learned_, block, rounded);
    }
    return simulation_.Learned(learned_);
  }

  // The outputs alone say too little to choose codes or ranges by, but enough for the weights'
  // steps and the biases. If the model cannot be trained as a whole, its blocks have said why.
  Draft LearnWhole() && {
    Block whole{draft_.graph.inputs, draft_.graph.outputs};
    std::erase_if(whole.outputs, [&](ValueId id) { return specialized_.values[id].is_constant(); });
    whole.live = whole.outputs;
    total_steps_ = Steps(kWholeEpochs);
    Cut real = Inputs();
    Advance(draft_.graph, whole, real);
    BlockVariables variables = VariablesOf(whole);
    variables.learns_rounding = false;
    variables.log_steps.clear();
    Learn(whole, std::move(variables), Inputs(), real, total_steps_);
    return simulation_.Learned(learned_);
  }

 private:
  int64_t Steps(int64_t epochs) const {
    return epochs * static_cast<int64_t>(samples_.fitting) / kLessonsInBatch;
  }

  Cut Inputs() const {
    Cut cut;
    for (const Sample* sample : samples_.all) {
      auto& tensors = cut.emplace_back();
      for (size_t slot = 0; slot < sample->size(); ++slot)
        tensors.emplace(specialized_.inputs[slot], (*sample)[slot]);
    }
    return cut;
  }

  void Advance(const Graph& graph, const Block& block, Cut& cut) const {
    const auto keep = [&](size_t sample, size_t /*worker*/, std::span<const TensorView> results) {
      for (size_t slot = 0; slot < results.size(); ++slot)
        cut[sample].emplace(block.outputs[slot], results[slot]);
      std::erase_if(cut[sample], [&](const auto& entry) {
        return std::ranges::count(block.live, entry.first) == 0;
      });
    };
    quantize::SampleRunner(CutOut(graph, specialized_, block), options_.run)
        .Run(
            cut.size(), [&](size_t sample) { return Pick(cut, sample, block.inputs); }, keep);
  }

  BlockVariables VariablesOf(const Block& block) const {
    const std::vector<int> readers = CountReaders(CutOut(learned_, specialized_, block));
    BlockVariables variables;
    for (const SimulatedLayer& layer : simulation_.layers()) {
      const quantize::Range& range = draft_.ranges[draft_.graph.nodes[layer.node].outputs[0]];
      if (readers[layer.weights] > 0)
        variables.layers.push_back({layer, (range.highest - range.lowest) / UINT8_MAX});
    }
    for (const SimulatedRange& range : simulation_.ranges()) {
      if (readers[range.log_step] > 0) variables.log_steps.push_back(range.log_step);
    }
    return variables;
  }

  double Distance(const Graph& block, std::span<const Lesson> lessons) const {
    std::vector<double> distances(lessons.size());
    quantize::SampleRunner(block, options_.run)
        .Run(
            lessons.size(), [&](size_t sample) { return lessons[sample].inputs; },
            [&](size_t sample, size_t /*worker*/, std::span<const TensorView> results) {
              distances[sample] = SquaredDistance(results, lessons[sample].targets);
            });
    return std::accumulate(distances.begin(), distances.end(), 0.0);
  }

  // Gives the reason if the block cannot be trained.
  std::optional<std::string> Learn(const Block& block, BlockVariables variables, const Cut& inputs,
                                   const Cut& targets, int64_t steps) {
    if (variables.layers.empty() && variables.log_steps.empty()) return std::nullopt;
    std::vector<Lesson> lessons;
    lessons.reserve(inputs.size());
    for (size_t sample = 0; sample < inputs.size(); ++sample) {
      lessons.push_back({Pick(inputs, sample, block.inputs), Pick(targets, sample, block.outputs)});
    }
    const Graph before = CutOut(learned_, specialized_, block);
    std::optional<BlockTrainer> trainer;
    try {
      trainer.emplace(before, std::move(variables), std::span(lessons).first(samples_.fitting),
                      options_.run);
    } catch (const Error& error) {
      return error.what();
    }
    const Graph after = std::move(*trainer).Train(steps, options_.seed, [&] {
      if (options_.progress) options_.progress("reconstructing", ++steps_taken_, total_steps_);
    });
    const std::span<const Lesson> held_out = std::span(lessons).subspan(samples_.fitting);
    if (Distance(after, held_out) < Distance(before, held_out)) {
      for (size_t id = 0; id < learned_.values.size(); ++id) {
        if (learned_.values[id].is_constant()) learned_.values[id].data = after.values[id].data;
      }
    }
    return std::nullopt;
  }

  const Draft& draft_;
  const quantize::TuningSamples& samples_;
  const QuantizeOptions& options_;
  const Simulation simulation_;
  Graph learned_;
  Graph specialized_;
  int64_t steps_taken_ = 0;
  int64_t total_steps_ = 0;
};

}  // namespace

void Reconstruct(Draft& draft, const QuantizeOptions& options, std::vector<std::string>& warnings) {
  const quantize::TuningSamples samples = ChooseAlikeSamples(draft, options.run.max_memory);
  if (samples.fitting == 0 || samples.fitting == samples.all.size()) {
    warnings.emplace_back(
        "too few samples to learn rounding and ranges from: that takes at least four "
        "of one shape, and the memory to hold them");
    return;
  }
  quantize::Judge judge(draft, options.run);
  const auto adopt_if_better = [&](Draft learned) {
    const auto exchange = [&] {
      std::swap(draft.layers, learned.layers);
      std::swap(draft.ranges, learned.ranges);
    };
    exchange();
    if (!judge.Accepts(draft)) exchange();
  };
  adopt_if_better(Reconstruction(draft, samples, options).LearnBlocks(warnings));
  adopt_if_better(Reconstruction(draft, samples, options).LearnWhole());
}

}  // namespace octavo::train
