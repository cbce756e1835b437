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
#include "quantize/file_size.h"
#include "quantize/ladder/goal.h"
#include "quantize/method.h"
#include "quantize/plan/plan.h"
#include "quantize/plan/selections.h"
#include "quantize/streams.h"
#include "quantize/targets/shipping.h"
#include "quantize/verdict.h"

namespace octavo {
namespace {

using quantize::Recipe;

Recipe ForPrepared(const Module& module, const Graph& prepared, const Recipe& recipe) {
  return quantize::WithPreparedNames(
      recipe, module.as_written ? *module.as_written : module.graphs[0], prepared);
}

std::vector<std::string> PlanWarnings(const Module& module, const PostTraining& work) {
  std::vector<std::string> warnings = work.bodies.warnings;
  const quantize::Draft& draft = work.draft;
  const quantize::Plan& plan = draft.plan;
  bool any_integer = !work.bodies.graphs.empty();
  for (size_t index = 0; index < draft.graph.nodes.size(); ++index) {
    const Node& node = draft.graph.nodes[index];
    any_integer = any_integer || plan.is_integer(index) || plan.stored_weights[index];
    if (!plan.is_integer(index)) continue;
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

Graph FinalGraph(const Module& module, const PostTraining& work, std::span<const ValueId> outputs) {
  Graph graph = quantize::WithBodies(quantize::IntegerGraph(work.draft, outputs), work.bodies);
  if (module.has_half_weights) quantize::RoundToHalves(graph);
  return graph;
}

}  // namespace

Calibrated Calibrate(const Model& model, SampleStream& samples, const Recipe& recipe,
                     SampleOrder order) {
  if (recipe.weights == WeightType::kInt4 && recipe.activations == ActivationType::kUint8) {
    Fail("int4 weights need int8 or int16 activations: uint8 layers take only uint8 weights");
  }
  const quantize::Goal checked(recipe);
  InContext(ModelAccess::Unwrap(model).source,
            [&] { quantize::RequireQuantizable(ModelAccess::Unwrap(model).graphs[0]); });
  std::optional<quantize::StateCarrier> carrier;
  if (order == SampleOrder::kStream) carrier.emplace(model, recipe.run);
  const Model exposed = carrier ? quantize::WithVariablesExposed(model) : model;
  const Module& module = ModelAccess::Unwrap(exposed);

  const quantize::TargetDescription& target = quantize::DescriptionOf(recipe.target);
  Calibrated calibrated;
  Graph& graph = calibrated.graph;
  std::optional<quantize::Calibrator> calibrator;
  FeedSamples(model, samples, recipe.progress, [&](std::span<const TensorView> sample) {
    if (carrier) sample = carrier->Complete(sample);
    // Operators can only be checked once every size is known.
    if (!calibrator) {
      graph = quantize::PrepareFor(target, module.graphs[0], sample, recipe.run.max_memory);
      quantize::RequireWritable(graph);
      graph.outputs = quantize::SteadyOutputs(module.graphs[0]);
      const quantize::Plan plan = quantize::MakePlan(graph, ForPrepared(module, graph, recipe));
      calibrator.emplace(graph, quantize::RequiredValues(graph, plan), recipe.run);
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

PostTraining ToDraft(const Model& model, Calibrated calibrated, const Recipe& recipe) {
  const Module& module = ModelAccess::Unwrap(model);
  return InContext(module.source, [&] {
    quantize::Statistics& statistics = calibrated.statistics;
    PostTraining work{.samples = statistics.samples()};
    if (work.samples == 0)
      Fail("there are no calibration samples, and quantizing needs at least one");
    work.warnings = statistics.DropOutliers();
    std::ranges::move(calibrated.warnings, std::back_inserter(work.warnings));
    if (recipe.io == IoType::kInteger) RequireOutputRanges(module.graphs[0], calibrated);
    const Recipe named = ForPrepared(module, calibrated.graph, recipe);
    work.draft = quantize::MakeDraft(std::move(calibrated.graph), std::move(statistics), named);
    std::ranges::copy(work.draft.warnings, std::back_inserter(work.warnings));
    if (const auto warning = quantize::CheckDataScale(module.graphs[0], work.draft.graph,
                                                      work.draft.samples, recipe.run)) {
      work.warnings.push_back(*warning);
    }
    return work;
  });
}

QuantizeResult ToQuantizeResult(const Model& model, const PostTraining& work) {
  Module module = ModelAccess::Unwrap(model);
  module.graphs[0] =
      InContext(module.source, [&] { return FinalGraph(module, work, module.graphs[0].outputs); });
  module.as_written.reset();
  module.target = work.draft.plan.target->id;
  std::vector<std::string> warnings = PlanWarnings(module, work);
  warnings.insert(warnings.begin(), work.warnings.begin(), work.warnings.end());
  std::vector<FloatLayer> float_layers = FloatLayers(work.draft.graph, work.draft.plan);
  std::ranges::copy(work.bodies.float_layers, std::back_inserter(float_layers));
  return {ModelAccess::Wrap(std::move(module)), work.samples, std::move(float_layers),
          std::move(warnings)};
}

QuantizeResult FinishQuantizing(const Model& model, Calibrated calibrated, const Recipe& recipe) {
  const Model exposed = quantize::WithVariablesExposed(model);
  const Module& source = ModelAccess::Unwrap(exposed);
  PostTraining work = ToDraft(exposed, std::move(calibrated), recipe);
  std::vector<std::string> misses;
  const Verdict verdict = InContext(source.source, [&] {
    work.bodies = quantize::QuantizeBodies(work.draft, recipe);
    return quantize::PassVerdict(work.draft, FinalGraph(source, work, {}), recipe, misses);
  });
  QuantizeResult result = ToQuantizeResult(exposed, work);
  result.model = WithIoLayout(quantize::WithVariablesHidden(result.model, model), recipe.io_layout);
  FinishFor(recipe.target, result);
  if (const auto growth = quantize::DescribeGrowth(source, ModelAccess::Unwrap(result.model),
                                                   recipe.format.value_or(source.format))) {
    result.warnings.push_back(*growth);
  }
  std::ranges::move(misses, std::back_inserter(result.warnings));
  result.verdict = verdict;
  std::ranges::copy(work.bodies.raised, std::back_inserter(result.verdict.raised));
  if (recipe.min_sqnr || recipe.min_agreement) {
    result.mixed = {verdict.met, verdict.samples, verdict.sqnr_db, verdict.agreement,
                    result.verdict.raised};
  }
  return result;
}

}  // namespace octavo
