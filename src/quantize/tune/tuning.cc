#include "quantize/tune/tuning.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <random>
#include <utility>

#include "base/arithmetic.h"
#include "base/format.h"
#include "base/spelling.h"
#include "graph/editor.h"
#include "ops/kinds.h"
#include "passes/fuse.h"
#include "passes/specialize.h"
#include "quantize/budget.h"
#include "quantize/measure/trace.h"
#include "quantize/plan/weighted_layer.h"
#include "quantize/rewrite.h"
#include "quantize/tune/patches.h"
#include "quantize/tune/rounding.h"
#include "quantize/tune/stepper.h"

namespace octavo::quantize {
namespace {

// The samples' tensors in both models take about three times the largest one.
constexpr uint64_t kLiveTensors = 3;

// The fitting samples that memory allows, and then a third as many that are held out.
struct TuningSamples {
  std::vector<const Sample*> all;
  size_t fitting = 0;
};

// How many patches a layer is fitted to: more for more inputs, within bounds on time and memory.
int64_t PatchesToFit(const Patches& patches) {
  constexpr int64_t kPerInput = 32;
  constexpr int64_t kFewest = 2048;
  constexpr int64_t kMostMultiplyAdds = int64_t{1} << 32;
  constexpr int64_t kMostValues = 1 << 24;
  const int64_t values = patches.groups() * patches.depth();
  const int64_t wanted =
      std::min(kPerInput * patches.depth(), kMostMultiplyAdds / (values * patches.outputs()));
  return std::clamp<int64_t>(kMostValues / values, 1, std::max(wanted, kFewest));
}

class Tuner {
 public:
  Tuner(const Draft& draft, const TuningSamples& samples, const Recipe& options)
      : draft_(draft),
        samples_(samples),
        readers_(CountReaders(draft.graph)),
        parameters_(WithFloatIo(EncodeDraft(draft)).parameters),
        integer_(Rewrite(draft.graph, parameters_)),
        exact_run_(draft.graph, samples.all, options.run),
        integer_run_(integer_, samples.all, options.run),
        multiplier_(options.run),
        random_(options.seed) {}

  // For each node that Patches describes, in order.
  TunedLayer Tune(size_t index) {
    while (!IsLayer(integer_.nodes[twin_])) ++twin_;
    const Node& node = draft_.graph.nodes[index];
    TunedLayer layer;
    if (draft_.plan.is_integer(index) && !draft_.graph.values[node.inputs[0]].is_constant() &&
        (readers_[node.inputs[kWeightsSlot]] == 1 || draft_.plan.is_early)) {
      exact_run_.AdvanceTo(index);
      integer_run_.AdvanceTo(twin_);
      layer = Fit(index);
      if (!layer.grids.empty()) Store(index, layer);
    }
    ++twin_;
    return layer;
  }

 private:
  // Patches of the quantized model, and how far the float model's are from those.
  struct PatchRows {
    Matrix inputs;
    Matrix gaps;
  };

  PatchRows ReadPatches(const Node& node, size_t first, size_t end, int64_t wanted) {
    const auto patches_of = [&](size_t sample) {
      return Patches(draft_.graph, node, exact_run_.At(sample, node.inputs[0]).shape);
    };
    const ValueId stored = integer_.nodes[twin_].inputs[0];
    std::vector<std::pair<size_t, int64_t>> picks;
    const int64_t each = CeilDiv(wanted, static_cast<int64_t>(end - first));
    for (size_t sample = first; sample < end && std::ssize(picks) < wanted; ++sample) {
      // Where a size depends on the data, the two models may disagree on it.
      if (integer_run_.At(sample, stored).shape != exact_run_.At(sample, node.inputs[0]).shape)
        continue;
      // One from each of equal stretches, which is all of them if there are few.
      const int64_t count = patches_of(sample).count();
      const int64_t taken = std::min(count, each);
      for (int64_t pick = 0; pick < taken; ++pick) {
        const int64_t start = count * pick / taken;
        picks.emplace_back(sample, start + random_() % (count * (pick + 1) / taken - start));
      }
    }
    const int64_t width = patches_of(first).groups() * patches_of(first).depth();
    PatchRows rows{{std::ssize(picks), width}, {std::ssize(picks), width}};
    for (int64_t row = 0; row < std::ssize(picks); ++row) {
      const auto [sample, index] = picks[row];
      const Patches patches = patches_of(sample);
      patches.Read(integer_run_.At(sample, stored), integer_.values[stored].type.quantization,
                   index, rows.inputs[row]);
      patches.Read(exact_run_.At(sample, node.inputs[0]), {}, index, rows.gaps[row]);
      AddScaled(rows.gaps[row], -1, rows.inputs[row]);
    }
    return rows;
  }

  Observations Observe(const PatchRows& rows, int64_t group, const Matrix& weights) {
    const int64_t depth = weights.rows();
    return {Matrix(rows.inputs.view().Columns(group * depth, depth)),
            multiplier_.Product(rows.gaps.view().Columns(group * depth, depth), weights.view())};
  }

  // Empty if no way of rounding beats the plain one.
  TunedLayer Fit(size_t index) {
    const Node& node = draft_.graph.nodes[index];
    const Patches patches(draft_.graph, node, exact_run_.At(0, node.inputs[0]).shape);
    const int64_t wanted = PatchesToFit(patches);
    const PatchRows fitting = ReadPatches(node, 0, samples_.fitting, wanted);
    const PatchRows held_out =
        ReadPatches(node, samples_.fitting, samples_.all.size(), CeilDiv(wanted, 3));
    if (fitting.inputs.rows() == 0) return {};

    const auto own = [&](size_t slot) {
      const std::span<const float> values = draft_.graph.values[node.inputs[slot]].values<float>();
      return std::vector(values.begin(), values.end());
    };
    const TunedLayer plain{own(kWeightsSlot), own(kBiasSlot),
                           GridsOf(parameters_.operands[index][kWeightsSlot])};
    std::array<TunedLayer, 2> candidates = {plain, plain};
    std::array<double, 2> errors{};
    double plain_error = 0;
    const int64_t outputs = patches.outputs();
    for (int64_t group = 0; group < patches.groups(); ++group) {
      Matrix weights(patches.depth(), outputs);
      std::vector<Grid> grids;
      for (int64_t c = 0; c < outputs; ++c) {
        grids.push_back(plain.grids[(group * outputs + c) % plain.grids.size()]);
        for (int64_t i = 0; i < weights.rows(); ++i) {
          weights[i][c] = plain.weights[patches.WeightIndex(group, i, c)];
        }
      }
      const Observations seen = Observe(fitting, group, weights);
      const Observations unseen = Observe(held_out, group, weights);
      const auto propose = [&](size_t candidate, Rounded rounded) {
        CorrectBias(rounded, weights, seen);
        errors[candidate] += SquaredError(rounded, weights, unseen, multiplier_);
        TunedLayer& layer = candidates[candidate];
        for (int64_t c = 0; c < outputs; ++c) {
          layer.bias[group * outputs + c] += rounded.shifts[c];
          layer.grids[(group * outputs + c) % layer.grids.size()] = grids[c];
          for (int64_t i = 0; i < weights.rows(); ++i) {
            layer.weights[patches.WeightIndex(group, i, c)] = rounded.weights[i][c];
          }
        }
      };
      Rounded nearest = RoundToNearest(weights, grids);
      plain_error += SquaredError(nearest, weights, unseen, multiplier_);
      propose(0, std::move(nearest));
      if (draft_.plan.four_bit[index] && draft_.plan.per_channel) NarrowGrids(weights, seen, grids);
      propose(1, RoundWithCompensation(weights, grids, seen,
                                       WeightFormatOf(node, draft_.plan, index, {}).bounds_pairs,
                                       multiplier_));
    }
    const size_t best = errors[1] < errors[0] ? 1 : 0;
    return errors[best] < plain_error ? std::move(candidates[best]) : TunedLayer{};
  }

  // Gives the integer node the tuned constants, so that later layers see their effect.
  void Store(size_t index, const TunedLayer& layer) {
    Node node = draft_.graph.nodes[index];
    Graph constants;
    for (const size_t slot : {kWeightsSlot, kBiasSlot}) {
      node.inputs[slot] =
          constants.Add(ConstantOf(draft_.graph.values[node.inputs[slot]].type.shape,
                                   slot == kBiasSlot ? layer.bias : layer.weights));
    }
    const WeightFormat format = WeightFormatOf(node, draft_.plan, index, layer.grids);
    const WeightedLayer::Encodings encodings =
        WeightedLayer(constants, node, parameters_.operands[index][0], format)
            .Finish(parameters_.values[node.outputs[0]]);
    for (const size_t slot : {kWeightsSlot, kBiasSlot}) {
      const Encoding& encoding = slot == kBiasSlot ? encodings.bias : encodings.weights;
      const Value& real = constants.values[node.inputs[slot]];
      integer_.nodes[twin_].inputs[slot] =
          integer_.Add({.type = {encoding.dtype, real.type.shape, encoding.quantization},
                        .data = encoding == Encoding() ? real.data : Encode(real, encoding)});
    }
  }

  const Draft& draft_;
  const TuningSamples& samples_;
  std::vector<int> readers_;
  Parameters parameters_;
  Graph integer_;
  // The node of `integer_` that is being tuned.
  size_t twin_ = 0;
  Stepper exact_run_;
  Stepper integer_run_;
  MatrixMultiplier multiplier_;
  std::mt19937_64 random_;
};

TuningSamples ChooseTuningSamples(const Draft& draft, const RunOptions& run) {
  const Graph sized = Specialize(draft.graph, ViewsOfSample(draft.samples[0]), run.max_memory);
  uint64_t largest = 1;
  for (const Node& node : sized.nodes) {
    for (const ValueId id : Activations(sized, node.inputs)) {
      largest = std::max<uint64_t>(largest, EstimatedBytes(sized.values[id]));
    }
  }
  // One of each kind may go past the budget, but not past the limit.
  if (2 * kLiveTensors * largest > run.max_memory) return {};
  const size_t affordable = std::max<size_t>(Budget(run).tensors / (kLiveTensors * largest), 2);
  const size_t held_out = std::clamp<size_t>(affordable / 4, 1, draft.held_out);
  TuningSamples chosen{.fitting = std::min(draft.fitting_samples().size(), affordable - held_out)};
  for (const Sample& sample : draft.fitting_samples().first(chosen.fitting))
    chosen.all.push_back(&sample);
  for (const Sample& sample : draft.held_out_samples().first(held_out))
    chosen.all.push_back(&sample);
  return chosen;
}

}  // namespace

std::vector<TunedLayer> TuneLayers(Draft& draft, const Recipe& recipe) {
  const std::vector<Node>& nodes = draft.graph.nodes;
  std::vector<TunedLayer> layers(nodes.size());
  const TuningSamples samples = ChooseTuningSamples(draft, recipe.run);
  if (samples.all.empty()) {
    const std::string warning = Format(
        "weights are rounded to the nearest step, since the tensors of two samples exceed {}",
        OptionName("max_memory"));
    if (std::ranges::count(draft.warnings, warning) == 0) draft.warnings.push_back(warning);
    return layers;
  }
  Tuner tuner(draft, samples, recipe);
  const int64_t total = std::ranges::count_if(nodes, IsLayer);
  int64_t done = 0;
  for (size_t index = 0; index < nodes.size(); ++index) {
    if (!IsLayer(nodes[index])) continue;
    layers[index] = tuner.Tune(index);
    if (recipe.progress) recipe.progress("rounding", ++done, total);
  }
  return layers;
}

}  // namespace octavo::quantize
