#include "compare/compare.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "base/error.h"
#include "base/spelling.h"
#include "base/stopwatch.h"
#include "base/views.h"
#include "compare/detections.h"
#include "compare/layers.h"
#include "compare/model_pair.h"
#include "compare/speed/timing.h"
#include "data/dataset_access.h"
#include "model/model_access.h"
#include "quantize/measure/sensitivity.h"
#include "quantize/plan/selections.h"
#include "quantize/steady_outputs.h"
#include "quantize/verdict.h"

namespace octavo::report {
namespace {

struct TimeLimits {
  double comparing;
  double timing;
};
constexpr TimeLimits kBriefly{1, 0.04};
constexpr TimeLimits kInFull{INFINITY, 0.15};

// Below this, the quantized model's outputs say next to nothing about the float model's.
constexpr double kUnrelatedSqnr = 0;

const Graph& MainGraph(const Model& model) { return ModelAccess::Unwrap(model).graphs[0]; }

void AddOutputs(const std::vector<TensorInfo>& outputs, const quantize::Fidelity& fidelity,
                Comparison& result) {
  for (size_t index = 0; index < outputs.size(); ++index) {
    result.outputs.push_back({outputs[index].name, fidelity.sqnr_db(index)});
  }
  for (const quantize::OutputPart& part : fidelity.parts()) {
    if (part.channels.empty()) continue;
    result.outputs[part.output].groups.push_back(
        {{part.axis, part.channels}, part.energy.sqnr_db()});
  }
  const quantize::OutputPart worst = fidelity.worst();
  if (worst.energy.sqnr_db() >= kUnrelatedSqnr) return;
  std::optional<ChannelGroup> group;
  if (!worst.channels.empty()) group = {worst.axis, worst.channels};
  result.warnings.push_back(Format(
      "in {}, the error is larger than the output itself. If no layer explains that, check "
      "that both files hold the same network, and that they take data prepared in the same way",
      quantize::DescribeOutputPart(outputs[worst.output].name, group)));
}

// One format may hide that a size is steady, and its inner tensors are no match for an output.
std::array<Model, 2> MeasuredForms(const Model& original, const Model& quantized) {
  std::array<Model, 2> steady = {WithSteadyOutputs(original), WithSteadyOutputs(quantized)};
  const auto selects = [](const Model& whole, const Model& form) {
    return quantize::DescribeStandIns(MainGraph(whole), MainGraph(form)).has_value();
  };
  if (selects(original, steady[0]) == selects(quantized, steady[1])) return steady;
  return {original, quantized};
}

Comparison CompareInOrder(const Model& whole_original, const Model& whole_quantized,
                          Dataset& samples, const CompareOptions& options, TimeLimits limits) {
  const std::array<Model, 2> measured = MeasuredForms(whole_original, whole_quantized);
  const Model& original = measured[0];
  const Model& quantized = measured[1];
  std::optional<std::vector<Tensor>> sample = samples.Next();
  if (!sample) Fail("there are no samples, and comparing needs at least one");
  const std::vector<Tensor> first = *sample;
  const int64_t batch = DatasetAccess::Unwrap(samples).batch_size();
  const std::vector<TensorInfo> outputs = original.outputs();

  std::optional<ModelPair> pair(std::in_place, original, quantized, first, options.run);
  Graph graph;
  int64_t wanted = 0;
  if (options.layer_samples != 0) {
    graph = quantize::AsRun(MainGraph(original), ViewsOf(first), options.run.max_memory);
    wanted = options.layer_samples ? (*options.layer_samples - 1) / batch + 1
                                   : quantize::AffordableSamples(graph, options.run);
  }
  std::vector<std::vector<Tensor>> kept;
  quantize::Fidelity fidelity(outputs);
  DetectionCounter detections(whole_original);
  // A detector that selects its boxes has them in other outputs than the steady ones.
  std::optional<ModelPair> whole_pair;
  if (detections.may_be_detector() &&
      MainGraph(original).outputs != MainGraph(whole_original).outputs) {
    whole_pair.emplace(whole_original, whole_quantized, first, options.run);
  }
  const Stopwatch stopwatch;
  for (int64_t done = 1; sample; ++done) {
    ModelPair::Results results = pair->Run(*sample);
    fidelity.Add(results.expected, results.actual);
    if (whole_pair && detections.may_be_detector()) results = whole_pair->Run(*sample);
    detections.Add(results.expected, results.actual);
    if (std::ssize(kept) < wanted && quantize::Takes(graph, *sample)) kept.push_back(*sample);
    if (options.progress) options.progress("comparing", done, samples.size().value_or(0));
    sample = stopwatch.seconds() < limits.comparing ? samples.Next() : std::nullopt;
  }
  const std::vector<Tensor> translated = pair->Translate(first);
  const std::vector<quantize::Counterpart> inputs = pair->inputs();
  // This frees the packed weights.
  pair.reset();
  whole_pair.reset();

  const auto time = [&](const Model& model, const std::vector<Tensor>& arguments) {
    return TimeModel(model, {.seconds = limits.timing, .inputs = arguments, .run = options.run})
        .median_seconds;
  };
  Comparison result{.samples = samples.samples_read(),
                    .agreement = fidelity.agreement(),
                    .float_seconds = time(whole_original, first),
                    .quantized_seconds = time(whole_quantized, translated),
                    .float_weight_bytes = WeightBytes(original),
                    .quantized_weight_bytes = WeightBytes(quantized),
                    .warnings = samples.warnings(),
                    .detections = detections.result()};
  if (const auto note =
          quantize::DescribeStandIns(MainGraph(whole_original), MainGraph(original))) {
    result.warnings.push_back(*note);
  }
  AddOutputs(outputs, fidelity, result);
  if (wanted == 0 && !options.layer_samples) {
    result.warnings.push_back(Format(
        "the layers are left out, since the tensors of one sample exceed the limit of {} ({})",
        FormatBytes(options.run.max_memory), OptionName("max_memory")));
  }
  if (kept.empty()) return result;

  const quantize::Trace trace = InContext(ModelAccess::Unwrap(original).source, [&] {
    return quantize::Trace(std::move(graph), kept, options.run);
  });
  InContext(ModelAccess::Unwrap(quantized).source, [&] {
    Graph other =
        quantize::AsRun(MainGraph(quantized), ViewsOf(translated), options.run.max_memory);
    CompareLayers(trace, std::move(other), inputs, options.progress, result);
  });
  result.layer_samples = std::min(result.layer_samples * batch, result.samples);
  return result;
}

}  // namespace

Comparison CompareBriefly(const Model& original, const Model& quantized, Dataset& samples,
                          const RunOptions& run, const Progress& progress) {
  return CompareInOrder(original, quantized, samples, {0, run, progress}, kBriefly);
}

Comparison CompareFully(const Model& a, const Model& b, Dataset& samples,
                        const CompareOptions& options) {
  const bool swapped = IsNarrower(a, b);
  return CompareInOrder(swapped ? b : a, swapped ? a : b, samples, options, kInFull);
}

}  // namespace octavo::report
