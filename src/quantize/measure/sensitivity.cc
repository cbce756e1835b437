#include "quantize/measure/sensitivity.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <functional>
#include <map>
#include <numeric>
#include <optional>
#include <set>
#include <utility>

#include "data/values.h"
#include "ops/kinds.h"
#include "passes/fuse.h"
#include "quantize/budget.h"
#include "quantize/measure/harm.h"

namespace octavo::quantize {
namespace {

constexpr size_t kMostResumedLayers = 24;
constexpr int64_t kMostTracedSamples = 256;
constexpr int64_t kFewestTracedSamples = 4;
// A resumed run is half a run on average. Tracing, gradients and the lone layers are the rest.
constexpr double kRunsPerTracedSample = kMostResumedLayers / 2.0 + 8;
constexpr double kMostTracedMultiplyAdds = 2e11;
// What moving an element through memory costs, in multiply-adds.
constexpr double kElementCost = 20;

// An integer layer cannot take float operands. So where their rounding is their writers' error, the
// float layer is given the rounded ones too, and the difference between the two is the layer's own.
class LoneLayer {
 public:
  LoneLayer(const Trace& trace, const MatchedGraph& quantized, ValueId result)
      : trace_(trace),
        quantized_(quantized),
        result_(result),
        twin_(quantized.counterparts[result].id),
        layer_(quantized.graph, quantized.LayerOf(result).nodes, {result}, trace.options()) {
    std::set<ValueId> sources;
    for (const ValueId id : layer_.inputs()) {
      const ValueId twin = quantized.counterparts[id].id;
      if (twin == twin_) continue;
      sources.insert(twin);
      if (quantized.rounded_by_writer[id]) operands_[twin] = id;
    }
    if (operands_.empty()) return;
    const Segment segment = FindSegment(trace.graph(), trace.producers(), {twin_},
                                        [&](ValueId id) { return sources.contains(id); });
    original_ = trace.Part(segment.nodes, {twin_});
  }

  // The float layer's real values with the error added.
  std::vector<float> Run(size_t sample, Energy& own) {
    const std::map<ValueId, Tensor> stored = quantized_.FetchAll(trace_, sample, layer_.inputs());
    const auto run = [&] {
      return layer_.Run([&](ValueId id) { return stored.at(id).view(); })[0];
    };
    if (sample == 0) run();  // The first run also plans.
    const auto start = std::chrono::steady_clock::now();
    const TensorView result = run();
    fastest_ = std::min<Seconds>(fastest_, std::chrono::steady_clock::now() - start);

    const TensorInfo info = InfoOf(trace_.graph().values[twin_]);
    const std::vector<float> exact = data::RealValues(trace_.At(sample, twin_), info);
    std::vector<float> reals = Restore(result_, result);
    if (original_) {
      const std::vector<float> fair = data::RealValues(RunOriginal(sample, stored), info);
      for (size_t index = 0; index < reals.size(); ++index) {
        const float drift = fair[index] - exact[index];
        if (std::isfinite(drift)) reals[index] -= drift;
      }
    }
    own.Add(exact, reals);
    return reals;
  }

  double seconds() const { return fastest_.count(); }

 private:
  using Seconds = std::chrono::duration<double>;

  std::vector<float> Restore(ValueId id, const TensorView& stored) const {
    const Counterpart& twin = quantized_.counterparts[id];
    return twin.Restored(stored, InfoOf(quantized_.graph.values[id]),
                         trace_.graph().values[twin.id].type.shape);
  }

  TensorView RunOriginal(size_t sample, const std::map<ValueId, Tensor>& stored) {
    std::map<ValueId, std::vector<float>> rounded;
    return original_->Run([&](ValueId id) {
      TensorView view = trace_.At(sample, id);
      if (view.dtype != DataType::kFloat32 || !operands_.contains(id)) return view;
      rounded[id] = Restore(operands_[id], stored.at(operands_[id]).view());
      view.data = rounded[id].data();
      return view;
    })[0];
  }

  const Trace& trace_;
  const MatchedGraph& quantized_;
  ValueId result_;
  ValueId twin_;
  Subgraph layer_;
  // The operands that their writers round, by their counterparts.
  std::map<ValueId, ValueId> operands_;
  std::optional<Subgraph> original_;
  Seconds fastest_ = Seconds::max();
};

double NoiseRatio(const Energy& energy) { return std::pow(10, -energy.sqnr_db() / 10); }

LayerEffect ResumeFromLayer(const Trace& trace, const MatchedGraph& quantized, ValueId result) {
  const ValueId twin = quantized.counterparts[result].id;
  const Value& original = trace.graph().values[twin];
  const TensorInfo info = InfoOf(original);
  LoneLayer layer(trace, quantized, result);
  LayerEffect effect;
  const Fidelity outputs = trace.Resume(twin, [&](size_t sample) {
    const std::vector<float> reals = layer.Run(sample, effect.own);
    return data::ConvertValues({DataType::kFloat32, original.type.shape, reals.data()}, info, {});
  });
  for (const OutputPart& part : outputs.parts()) {
    effect.noise += NoiseRatio(part.energy);
    effect.worst_noise = std::max(effect.worst_noise, NoiseRatio(part.energy));
  }
  effect.agreement = outputs.agreement();
  effect.seconds = layer.seconds();
  return effect;
}

// Each part of the outputs can bear as much noise as it has signal.
std::vector<Tolerance> SignalsOfParts(const Trace& trace) {
  const Graph& graph = trace.graph();
  std::vector<TensorInfo> outputs;
  for (const ValueId id : graph.outputs) outputs.push_back(InfoOf(graph.values[id]));
  Fidelity fidelity(outputs);
  for (size_t sample = 0; sample < trace.samples(); ++sample) {
    std::vector<TensorView> views;
    std::vector<std::vector<float>> reals;
    for (const ValueId id : graph.outputs) {
      views.push_back(trace.At(sample, id));
      reals.push_back(data::RealValues(views.back(), outputs[reals.size()]));
    }
    fidelity.Add(views, reals);
  }
  std::vector<Tolerance> tolerances;
  for (const OutputPart& part : fidelity.parts()) {
    if (part.energy.signal > 0) tolerances.push_back({part, part.energy.signal});
  }
  return tolerances;
}

// For each sample. Empty where the value does not reach the outputs.
using SampleGradients = std::vector<std::vector<float>>;

std::map<ValueId, SampleGradients> GradientsOfTwins(const Trace& trace,
                                                    const MatchedGraph& quantized,
                                                    std::span<const ValueId> results) {
  std::map<ValueId, SampleGradients> gradients;
  for (const ValueId id : results) gradients[quantized.counterparts[id].id].resize(trace.samples());
  const std::vector<Tolerance> tolerances = SignalsOfParts(trace);
  for (size_t sample = 0; sample < trace.samples(); ++sample) {
    VisitGradients(
        trace.graph(), [&](ValueId id) { return trace.At(sample, id); }, tolerances, sample,
        trace.options().kernels,
        [&](ValueId id, std::span<const float> gradient) {
          const auto found = gradients.find(id);
          if (found != gradients.end())
            found->second[sample].assign(gradient.begin(), gradient.end());
        });
  }
  return gradients;
}

LayerEffect EstimateLayer(const Trace& trace, const MatchedGraph& quantized, ValueId result,
                          const SampleGradients& gradients) {
  LoneLayer layer(trace, quantized, result);
  LayerEffect effect{.estimated = true};
  bool has_gradients = true;
  for (size_t sample = 0; sample < trace.samples(); ++sample) {
    std::vector<float> errors = layer.Run(sample, effect.own);
    const TensorView exact = trace.At(sample, quantized.counterparts[result].id);
    has_gradients = exact.dtype == DataType::kFloat32;
    if (gradients[sample].empty()) continue;
    std::ranges::transform(errors, exact.values<float>(), errors.begin(), std::minus());
    effect.noise +=
        HarmOf(gradients[sample], errors, exact.shape.rank() > 0 ? exact.shape.back() : 1);
  }
  if (!has_gradients || std::isinf(effect.own.noise)) effect.noise = NoiseRatio(effect.own);
  effect.seconds = layer.seconds();
  return effect;
}

// 1 if there are none.
double MedianRatio(std::vector<double> ratios) {
  std::erase_if(ratios, [](double ratio) { return !std::isfinite(ratio); });
  std::ranges::sort(ratios);
  return ratios.empty() ? 1 : ratios[ratios.size() / 2];
}

}  // namespace

MatchedGraph::MatchedGraph(Graph as_run)
    : graph(std::move(as_run)),
      producers(FindProducers(graph)),
      counterparts(graph.values.size()),
      rounded_by_writer(graph.values.size()) {}

Segment MatchedGraph::LayerOf(ValueId id) const {
  return FindSegment(graph, producers, {id},
                     [&](ValueId other) { return other != id && is_matched(other); });
}

Tensor MatchedGraph::Fetch(const Trace& trace, size_t sample, ValueId id) const {
  const Counterpart& twin = counterparts[id];
  const TensorType& type = graph.values[id].type;
  const Tensor stored = twin.Stored(
      trace.At(sample, twin.id), InfoOf(trace.graph().values[twin.id]), InfoOf(graph.values[id]));
  return Tensor({type.dtype, type.shape, stored.bytes().data()});
}

std::map<ValueId, Tensor> MatchedGraph::FetchAll(const Trace& trace, size_t sample,
                                                 std::span<const ValueId> ids) const {
  std::map<ValueId, Tensor> tensors;
  for (const ValueId id : ids) tensors.emplace(id, Fetch(trace, sample, id));
  return tensors;
}

std::vector<LayerEffect> MeasureLayers(const Trace& trace, const MatchedGraph& quantized,
                                       std::span<const ValueId> results, const Progress& progress) {
  std::vector<LayerEffect> effects(results.size());
  std::vector<size_t> resumed(results.size());
  std::iota(resumed.begin(), resumed.end(), 0);
  if (results.size() > kMostResumedLayers) {
    const auto gradients = GradientsOfTwins(trace, quantized, results);
    for (size_t index = 0; index < results.size(); ++index) {
      const ValueId id = results[index];
      effects[index] =
          EstimateLayer(trace, quantized, id, gradients.at(quantized.counterparts[id].id));
      if (progress) progress("ranking layers", index + 1, std::ssize(results));
    }
    std::ranges::stable_sort(resumed, std::greater(),
                             [&](size_t index) { return effects[index].noise; });
    resumed.resize(kMostResumedLayers);
  }

  // The layers that have both figures tell how to read the other estimates.
  std::vector<double> to_noise;
  std::vector<double> to_worst;
  for (const size_t index : resumed) {
    const double estimate = effects[index].noise;
    effects[index] = ResumeFromLayer(trace, quantized, results[index]);
    to_noise.push_back(effects[index].noise / estimate);
    to_worst.push_back(effects[index].worst_noise / estimate);
    if (progress) progress("measuring layers", std::ssize(to_noise), std::ssize(resumed));
  }
  const double noise_ratio = MedianRatio(std::move(to_noise));
  const double worst_ratio = MedianRatio(std::move(to_worst));
  for (LayerEffect& effect : effects) {
    if (!effect.estimated) continue;
    effect.worst_noise = effect.noise * worst_ratio;
    effect.noise *= noise_ratio;
  }
  return effects;
}

Energy GlanceAtLayer(const Trace& trace, const MatchedGraph& quantized, ValueId result) {
  Energy own;
  LoneLayer(trace, quantized, result).Run(0, own);
  return own;
}

int64_t AffordableSamples(const Graph& graph, const RunOptions& options) {
  double bytes = 1;
  double work = 1;
  for (const ValueId id : graph.inputs) bytes += EstimatedBytes(graph.values[id]);
  for (const Node& node : graph.nodes) {
    double depth = 0;
    if (node.op->scales == ScaleRule::kWeighted) {
      const Shape weights = graph.values[node.inputs[kWeightsSlot]].DefaultShape();
      depth =
          static_cast<double>(weights.count()) / std::max<double>(weights[ChannelAxis(node)], 1);
    }
    for (const ValueId id : node.outputs) {
      bytes += EstimatedBytes(graph.values[id]);
      work += (depth + kElementCost) * graph.values[id].DefaultShape().count();
    }
  }
  if (bytes > static_cast<double>(options.max_memory)) return 0;
  const double by_work = std::clamp<double>(kMostTracedMultiplyAdds / (kRunsPerTracedSample * work),
                                            kFewestTracedSamples, kMostTracedSamples);
  // Each tensor may have a gradient too.
  const double by_memory = static_cast<double>(Budget(options).tensors) / (2 * bytes);
  return static_cast<int64_t>(std::clamp(by_memory, 1.0, by_work));
}

}  // namespace octavo::quantize
