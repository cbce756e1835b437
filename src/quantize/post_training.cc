#include "quantize/post_training.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "base/error.h"
#include "model/io_layout.h"
#include "model/model_access.h"
#include "quantize/calibrate/calibrator.h"
#include "quantize/calibrate/data_checks.h"
#include "quantize/calibrate/prepare.h"
#include "quantize/calibration_feed.h"
#include "quantize/plan/mixed.h"
#include "quantize/plan/plan.h"
#include "quantize/plan/selections.h"
#include "quantize/tune/refine.h"

namespace octavo {
namespace {

QuantizeOptions ForPrepared(const Module& module, const Graph& prepared,
                            const QuantizeOptions& options) {
  return quantize::WithPreparedNames(
      options, module.as_written ? *module.as_written : module.graphs[0], prepared);
}

std::vector<std::string> PlanWarnings(const Module& module, const PostTraining& work) {
  std::vector<std::string> warnings = work.bodies.warnings;
  const quantize::Draft& draft = work.draft;
  const quantize::Plan& plan = draft.plan;
  bool any_integer = !work.bodies.graphs.empty();
  for (size_t index = 0; index < draft.graph.nodes.size(); ++index) {
    const Node& node = draft.graph.nodes[index];
    if (!plan.is_integer(index)) continue;
    any_integer = true;
    if (node.op->scales == ScaleRule::kWeighted && plan.precisions[index].four_bit &&
        !plan.four_bit[index]) {
      warnings.push_back(Describe(draft.graph, node) + " has no int4 form, and keeps int8 weights");
    }
  }
  if (!any_integer) warnings.emplace_back("no layer could be quantized");
  if (const auto note = quantize::DescribeStandIns(module.graphs[0], draft.graph)) {
    warnings.push_back(*note);
  }
  for (const Signature& signature : module.signatures) {
    if (signature.graph == 0) continue;
    warnings.push_back(
        Format("signature {} is left as it was: the samples calibrate only the main graph",
               Quoted(signature.name)));
  }
  return warnings;
}

// A detector that finds nothing in the samples shows no range for its outputs.
void RequireOutputRanges(const Graph& graph, const Calibrated& calibrated) {
  const std::vector<quantize::ChannelRanges> extremes = calibrated.statistics.Extremes();
  for (const ValueId id : quantize::Activations(calibrated.graph, graph.outputs)) {
    if (std::ranges::count(calibrated.graph.outputs, id) > 0 || !extremes[id].empty()) continue;
    Fail(
        "output {} has no values on any sample, so it cannot be given a scale. Add samples that "
        "give some, or keep the inputs and outputs in float",
        Quoted(graph.values[id].name));
  }
}

}  // namespace

Calibrated Calibrate(const Model& model, SampleStream& samples, const QuantizeOptions& options) {
  if (options.weights == WeightType::kInt4 && options.activations == ActivationType::kUint8) {
    Fail("int4 weights need int8 or int16 activations: uint8 layers take only uint8 weights");
  }
  const Module& module = ModelAccess::Unwrap(model);
  InContext(module.source, [&] { quantize::RequireQuantizable(module.graphs[0]); });

  const quantize::TargetDescription& target = quantize::DescriptionOf(options.target);
  Calibrated calibrated;
  Graph& graph = calibrated.graph;
  std::optional<quantize::Calibrator> calibrator;
  FeedSamples(model, samples, options.progress, [&](std::span<const TensorView> sample) {
    // Operators can only be checked once every size is known.
    if (!calibrator) {
      graph = quantize::PrepareFor(target, module.graphs[0], sample, options.run.max_memory);
      quantize::RequireWritable(graph);
      graph.outputs = quantize::SteadyOutputs(module.graphs[0]);
      const quantize::Plan plan = quantize::MakePlan(graph, ForPrepared(module, graph, options));
      calibrator.emplace(graph, quantize::ObservedValues(graph, plan), options.run);
    }
    quantize::RequireSameSizes(target, graph, sample);
    calibrator->Add(sample);
    return true;
  });
  if (calibrator) {
    calibrated.statistics = InContext(module.source, [&] { return calibrator->TakeStatistics(); });
  }
  return calibrated;
}

PostTraining ToDraft(const Model& model, Calibrated calibrated, const QuantizeOptions& options) {
  const Module& module = ModelAccess::Unwrap(model);
  return InContext(module.source, [&] {
    quantize::Statistics& statistics = calibrated.statistics;
    PostTraining work{.samples = statistics.samples()};
    if (work.samples == 0)
      Fail("there are no calibration samples, and quantizing needs at least one");
    work.warnings = statistics.DropOutliers();
    if (options.io == IoType::kInteger) RequireOutputRanges(module.graphs[0], calibrated);
    const QuantizeOptions named = ForPrepared(module, calibrated.graph, options);
    work.draft = quantize::MakeDraft(std::move(calibrated.graph), std::move(statistics), named);
    if (const auto& nodes = work.draft.unmeasured; !nodes.empty()) {
      work.warnings.push_back(Format(
          "{} node(s) stay in float, since their tensors are empty on every sample, such as {}",
          nodes.size(), nodes[0]));
    }
    if (const auto warning = quantize::CheckDataScale(module.graphs[0], work.draft.graph,
                                                      work.draft.samples, options.run)) {
      work.warnings.push_back(*warning);
    }
    return work;
  });
}

QuantizeResult ToQuantizeResult(const Model& model, const PostTraining& work) {
  Module module = ModelAccess::Unwrap(model);
  module.graphs[0] = InContext(module.source, [&] {
    return quantize::WithBodies(quantize::IntegerGraph(work.draft, module.graphs[0].outputs),
                                work.bodies);
  });
  module.as_written.reset();
  module.target = work.draft.plan.target->id;
  std::vector<std::string> warnings = PlanWarnings(module, work);
  warnings.insert(warnings.begin(), work.warnings.begin(), work.warnings.end());
  std::vector<FloatLayer> float_layers = FloatLayers(work.draft.graph, work.draft.plan);
  std::ranges::copy(work.bodies.float_layers, std::back_inserter(float_layers));
  return {ModelAccess::Wrap(std::move(module)), work.samples, std::move(float_layers),
          std::move(warnings)};
}

QuantizeResult FinishQuantizing(const Model& model, PostTraining&& work,
                                const QuantizeOptions& options, quantize::Refine refine) {
  const Module& module = ModelAccess::Unwrap(model);
  std::optional<MixedPrecision> mixed;
  InContext(module.source, [&] {
    refine(work.draft, options);
    const QuantizeOptions named = ForPrepared(module, work.draft.graph, options);
    mixed = quantize::MeetTarget(work.draft, named, work.warnings);
    work.bodies = quantize::QuantizeBodies(work.draft, options, refine, mixed);
  });
  QuantizeResult result = ToQuantizeResult(model, work);
  result.mixed = mixed;
  result.model = WithIoLayout(result.model, options.io_layout);
  return result;
}

}  // namespace octavo
