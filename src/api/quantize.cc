#include "octavo/quantize.h"

#include <optional>
#include <utility>

#include "api/calibration_feed.h"
#include "api/model_access.h"
#include "base/error.h"
#include "quantize/calibrator.h"
#include "quantize/integer_form.h"
#include "quantize/parameters.h"
#include "quantize/plan.h"
#include "quantize/prepare.h"
#include "quantize/rewrite.h"

namespace octavo {
namespace {

// One quantization of a model's main graph. It starts with the first sample, since operators can
// only be checked once every size is known.
class Job {
 public:
  Job(const Model& model, const QuantizeOptions& options)
      : module_(ModelAccess::Unwrap(model)), options_(options) {}

  void Add(std::span<const TensorView> sample) {
    if (!calibrator_) Start(sample);
    calibrator_->Add(sample);
  }

  QuantizeResult Finish() {
    if (!calibrator_) Fail("there are no calibration samples, and quantizing needs at least one");
    Module result = module_;
    result.graphs[0] = quantize::Rewrite(
        graph_, quantize::ChooseParameters(graph_, plan_, calibrator_->Finish(), options_));
    return {ModelAccess::Wrap(std::move(result)), calibrator_->samples(),
            FloatLayers(graph_, plan_), Warnings()};
  }

 private:
  void Start(std::span<const TensorView> sample) {
    graph_ = quantize::Prepare(module_.graphs[0], sample, options_.run.max_memory);
    quantize::RequireTfliteForm(graph_);
    plan_ = quantize::MakePlan(graph_, options_);
    calibrator_.emplace(graph_, quantize::ObservedValues(graph_, plan_), options_.run);
  }

  std::vector<std::string> Warnings() const {
    std::vector<std::string> warnings;
    bool any_integer = false;
    for (size_t index = 0; index < graph_.nodes.size(); ++index) {
      const Node& node = graph_.nodes[index];
      if (!plan_.is_integer(index)) continue;
      any_integer = true;
      if (options_.weights == WeightType::kInt4 && node.op->scales == ScaleRule::kWeighted &&
          !quantize::TakesInt4Weights(node, plan_.types[index])) {
        warnings.push_back(Describe(graph_, node) + " has no int4 form, and keeps int8 weights");
      }
    }
    if (!any_integer) warnings.emplace_back("no layer could be quantized");
    for (const Signature& signature : module_.signatures) {
      if (signature.graph == 0) continue;
      warnings.push_back(
          Format("signature {} is left as it was: the samples calibrate only the main graph",
                 Quoted(signature.name)));
    }
    return warnings;
  }

  const Module& module_;
  const QuantizeOptions& options_;
  Graph graph_;
  quantize::Plan plan_;
  std::optional<quantize::Calibrator> calibrator_;
};

}  // namespace

QuantizeResult Quantize(const Model& model, SampleStream& samples, const QuantizeOptions& options) {
  if (options.weights == WeightType::kInt4 && options.activations == ActivationType::kUint8) {
    Fail("int4 weights need int8 or int16 activations: uint8 layers take only uint8 weights");
  }
  const Module& module = ModelAccess::Unwrap(model);
  InContext(module.source, [&] { quantize::RequireQuantizable(module.graphs[0]); });

  Job job(model, options);
  FeedSamples(model, samples, options.progress, [&](std::span<const TensorView> sample) {
    job.Add(sample);
    return true;
  });
  return InContext(module.source, [&] { return job.Finish(); });
}

}  // namespace octavo
