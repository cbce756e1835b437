#include "quantize/ladder/sources.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "ops/kinds.h"
#include "passes/fuse.h"
#include "quantize/measure/gradient_runner.h"
#include "quantize/targets/integer_form.h"

namespace octavo::quantize {
namespace {

constexpr size_t kMostHarmSamples = 24;
// Compensated rounding leaves about this share of the noise of plain rounding.
constexpr double kLeftByTuning = 0.3;
// Every integer node counts as a source this small, so that all are raised in the end.
constexpr double kLeastHarm = 1e-9;

// For each value, the integer nodes that compute with it, or with what it is moved into.
std::vector<std::set<size_t>> FindUsers(const Graph& graph, const Plan& plan) {
  std::vector<std::set<size_t>> users(graph.values.size());
  for (size_t index = graph.nodes.size(); index-- > 0;) {
    const Node& node = graph.nodes[index];
    if (!plan.is_integer(index)) continue;
    for (const ValueId id : Activations(graph, node.inputs)) {
      if (SetsPrecision(graph, node)) users[id].insert(index);
      if (node.op->scales != ScaleRule::kShared) continue;
      for (const ValueId result : node.outputs)
        users[id].insert(users[result].begin(), users[result].end());
    }
  }
  return users;
}

double MeanSquare(std::span<const float> values) {
  double sum = 0;
  for (const double value : values) sum += value * value;
  return std::isfinite(sum) && sum > 0 ? sum / static_cast<double>(values.size()) : 0;
}

class SourceMeter {
 public:
  SourceMeter(const Draft& draft, const Recipe& recipe)
      : draft_(draft),
        recipe_(recipe),
        graph_(draft.graph),
        narrow_(graph_.values.size()),
        wide_(narrow_) {
    const Plan& plan = draft.plan;
    for (size_t id = 0; id < narrow_.size(); ++id) {
      narrow_[plan.groups[id]].Include(draft.ranges[id]);
      wide_[plan.groups[id]].Include(draft.extremes[id]);
    }
    const std::vector<std::set<size_t>> users = FindUsers(graph_, plan);
    if (plan.io == DataType::kFloat32) {
      for (const ValueId id : graph_.inputs) AddTensor(id, users[id]);
    }
    for (size_t index = 0; index < graph_.nodes.size(); ++index) {
      const Node& node = graph_.nodes[index];
      const bool sets = plan.is_integer(index) && SetsPrecision(graph_, node);
      if (sets) sources_.push_back({{index}, {3 * kLeastHarm, 2 * kLeastHarm, kLeastHarm, 0}});
      if (sets && HasFloatWeights(graph_, node)) AddWeights(index);
      if (plan.is_integer(index) && !sets && OnlySelects(node)) continue;
      for (const ValueId id : Reals(graph_, node.outputs)) {
        std::set<size_t> nodes = users[id];
        if (sets && (plan.between != Between::kRoundOnce || !SumsProducts(node)))
          nodes.insert(index);
        AddTensor(id, nodes);
      }
    }
  }

  std::vector<NoiseSource> Measure(std::span<const Tolerance> tolerances) && {
    GradientRunner runner(graph_, tolerances, recipe_.run);
    const size_t samples = std::min(draft_.samples.size(), kMostHarmSamples);
    share_ = 1 / static_cast<double>(samples);
    const auto add_harm = [&](ValueId id, std::span<const float> gradient) {
      AddTensorHarm(id, runner.At(id), gradient);
      if (const auto layer = layers_.find(id); layer != layers_.end())
        AddWeightHarm(layer->second, runner.At(layer->second.operand), gradient);
    };
    for (size_t sample = 0; sample < samples; ++sample) {
      if (!runner.Run(draft_.samples[sample], recipe_.seed + sample, add_harm)) {
        runner.Watch(draft_.samples[sample],
                     [&](ValueId id, const TensorView& tensor) { AddOwnNoise(id, tensor); });
      }
      if (recipe_.progress) recipe_.progress("measuring harm", sample + 1, samples);
    }
    return std::move(sources_);
  }

 private:
  struct WeightedResult {
    size_t source;
    ValueId operand;
    // For each channel: the number of its weights, times the variance of the error of one in int8.
    std::vector<double> noise;
  };

  void AddTensor(ValueId id, const std::set<size_t>& nodes) {
    if (nodes.empty() || graph_.values[id].type.dtype != DataType::kFloat32) return;
    tensors_[id] = sources_.size();
    sources_.push_back({{nodes.begin(), nodes.end()}});
  }

  void AddWeights(size_t index) {
    const Node& node = graph_.nodes[index];
    const Value& weights = graph_.values[node.inputs[kWeightsSlot]];
    std::vector<double> noise(weights.type.shape[ChannelAxis(node)]);
    ForEachStretch(weights, ChannelAxis(node), [&](size_t channel, std::span<const float> values) {
      noise[channel] = std::max<double>(noise[channel], ConstantRange(weights, values).magnitude());
    });
    if (!draft_.plan.per_channel) std::ranges::fill(noise, std::ranges::max(noise));
    const double depth = static_cast<double>(weights.type.shape.count()) / noise.size();
    for (double& value : noise) value = kLeftByTuning * depth * std::pow(value / INT8_MAX, 2) / 12;
    layers_[node.outputs[0]] = {sources_.size(), node.inputs[0], std::move(noise)};
    sources_.push_back({{index}});
  }

  std::vector<float> RoundingErrors(ValueId id, std::span<const float> values,
                                    DataType type) const {
    const ValueId group = draft_.plan.groups[id];
    const bool wide = type == DataType::kInt16;
    const Range& range = (wide ? wide_ : narrow_)[group];
    const Quantization stored =
        (HasFixedScale(draft_.plan.rules[group])
             ? FixedEncoding(draft_.plan.rules[group], type)
             : Cover(range, CoveringScale(range, type) * (wide ? kInt16Headroom : 1), type))
            .quantization;
    const auto lowest = static_cast<float>(IntegerBounds(type).lowest - stored.zero_point());
    const auto highest = static_cast<float>(IntegerBounds(type).highest - stored.zero_point());
    const float scale = stored.scale();
    constexpr float kRounder = 0x1.8p23F;  // Adding it rounds to a whole number.
    std::vector<float> errors(values.size());
    for (size_t i = 0; i < errors.size(); ++i) {
      const float steps = std::min(std::max(values[i] / scale, lowest), highest);
      errors[i] = (steps + kRounder - kRounder) * scale - values[i];
    }
    return errors;
  }

  // `harm` gives that of some errors in the tensor.
  void AddRoundings(ValueId id, const TensorView& tensor,
                    FunctionRef<double(std::span<const float>)> harm) {
    const auto found = tensors_.find(id);
    if (found == tensors_.end()) return;
    std::array<double, 4>& sums = sources_[found->second].harm;
    const double narrow =
        share_ * harm(RoundingErrors(id, tensor.values<float>(), DataType::kInt8));
    sums[0] += narrow;
    sums[1] += narrow;
    sums[2] += share_ * harm(RoundingErrors(id, tensor.values<float>(), DataType::kInt16));
  }

  void AddTensorHarm(ValueId id, const TensorView& tensor, std::span<const float> gradient) {
    AddRoundings(id, tensor, [&](std::span<const float> errors) {
      return HarmOf(gradient, errors, tensor.shape.rank() > 0 ? tensor.shape.back() : 1);
    });
  }

  void AddOwnNoise(ValueId id, const TensorView& tensor) {
    AddRoundings(id, tensor, [&](std::span<const float> errors) {
      return MeanSquare(errors) / std::max(MeanSquare(tensor.values<float>()), 1e-30);
    });
  }

  void AddWeightHarm(const WeightedResult& layer, const TensorView& operand,
                     std::span<const float> gradient) {
    if (operand.data == nullptr) return;
    const std::span<const float> inputs = operand.values<float>();
    const size_t rows = gradient.size() / layer.noise.size();
    // Most layers keep their positions, and then each has its own input.
    const size_t width = operand.shape.rank() > 0 && inputs.size() == rows * operand.shape.back()
                             ? operand.shape.back()
                             : 0;
    const double overall = width == 0 ? MeanSquare(inputs) : 0;
    double harm = 0;
    for (size_t row = 0; row < rows; ++row) {
      const std::span<const float> slopes = gradient.subspan(row * layer.noise.size());
      double sum = 0;
      for (size_t c = 0; c < layer.noise.size(); ++c) sum += layer.noise[c] * slopes[c] * slopes[c];
      harm +=
          share_ * sum * (width == 0 ? overall : MeanSquare(inputs.subspan(row * width, width)));
    }
    std::array<double, 4>& sums = sources_[layer.source].harm;
    sums[0] += harm * std::pow(INT8_MAX / 7.0, 2);
    sums[1] += harm;
    sums[2] += harm;
  }

  const Draft& draft_;
  const Recipe& recipe_;
  const Graph& graph_;
  // For the values that stand for the plan's groups.
  std::vector<Range> narrow_;
  std::vector<Range> wide_;
  std::vector<NoiseSource> sources_;
  // These are by the tensor that is rounded, and by the layer's result.
  std::map<ValueId, size_t> tensors_;
  std::map<ValueId, WeightedResult> layers_;
  double share_ = 1;
};

}  // namespace

std::vector<NoiseSource> MeasureNoiseSources(const Draft& draft,
                                             std::span<const Tolerance> tolerances,
                                             const Recipe& recipe) {
  return SourceMeter(draft, recipe).Measure(tolerances);
}

}  // namespace octavo::quantize
