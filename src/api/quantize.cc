#include "octavo/quantize.h"

#include <optional>
#include <utility>

#include "api/calibration_feed.h"
#include "api/io_layout.h"
#include "api/model_access.h"
#include "api/post_training.h"
#include "base/error.h"
#include "quantize/calibrator.h"
#include "quantize/plan.h"
#include "quantize/prepare.h"

namespace octavo {
namespace {

constexpr size_t kKeptSamples = 500;

std::vector<std::string> PlanWarnings(const Module& module, const quantize::Draft& draft) {
  std::vector<std::string> warnings;
  const quantize::Plan& plan = draft.plan;
  bool any_integer = false;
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
  for (const Signature& signature : module.signatures) {
    if (signature.graph == 0) continue;
    warnings.push_back(
        Format("signature {} is left as it was: the samples calibrate only the main graph",
               Quoted(signature.name)));
  }
  return warnings;
}

}  // namespace

PostTraining QuantizeToDraft(const Model& model, SampleStream& samples,
                             const QuantizeOptions& options) {
  if (options.weights == WeightType::kInt4 && options.activations == ActivationType::kUint8) {
    Fail("int4 weights need int8 or int16 activations: uint8 layers take only uint8 weights");
  }
  const Module& module = ModelAccess::Unwrap(model);
  InContext(module.source, [&] { quantize::RequireQuantizable(module.graphs[0]); });

  quantize::Draft draft;
  std::optional<quantize::Calibrator> calibrator;
  FeedSamples(model, samples, options.progress, [&](std::span<const TensorView> sample) {
    if (!calibrator) {
      draft.graph = quantize::Prepare(module.graphs[0], sample, options.run.max_memory);
      quantize::RequireTfliteForm(draft.graph);
      draft.plan = quantize::MakePlan(draft.graph, options);
      calibrator.emplace(draft.graph, quantize::ObservedValues(draft.graph, draft.plan),
                         options.run);
    }
    calibrator->Add(sample);
    if (draft.samples.size() < kKeptSamples)
      draft.samples.emplace_back(sample.begin(), sample.end());
    return true;
  });
  return InContext(module.source, [&] {
    if (!calibrator) Fail("there are no calibration samples, and quantizing needs at least one");
    draft.ranges = draft.extremes = calibrator->Finish();
    draft.layers.resize(draft.graph.nodes.size());
    draft.held_out = draft.samples.size() / 4;
    return PostTraining{std::move(draft), calibrator->samples()};
  });
}

QuantizeResult ToQuantizeResult(const Model& model, const PostTraining& work) {
  Module module = ModelAccess::Unwrap(model);
  module.graphs[0] = InContext(module.source, [&] { return quantize::IntegerGraph(work.draft); });
  module.as_written.reset();
  std::vector<std::string> warnings = PlanWarnings(module, work.draft);
  warnings.insert(warnings.begin(), work.warnings.begin(), work.warnings.end());
  return {ModelAccess::Wrap(std::move(module)), work.samples,
          FloatLayers(work.draft.graph, work.draft.plan), std::move(warnings)};
}

QuantizeResult Quantize(const Model& model, SampleStream& samples, const QuantizeOptions& options) {
  QuantizeResult result = ToQuantizeResult(model, QuantizeToDraft(model, samples, options));
  result.model = WithIoLayout(result.model, options.io_layout);
  return result;
}

}  // namespace octavo
