#include "base/error.h"
#include "base/spelling.h"
#include "compare/compare.h"
#include "compare/scoring.h"
#include "compare/speed/timing.h"
#include "model/model_access.h"
#include "octavo/bench.h"
#include "octavo/compare.h"
#include "octavo/evaluate.h"
#include "octavo/inspect.h"
#include "passes/module/inspection.h"
#include "quantize/targets/shipping.h"

namespace octavo {

Inspection Inspect(const Model& model, std::string_view signature) {
  return InspectModule(ModelAccess::Unwrap(model), signature);
}

TargetReport InspectFor(const Model& model, Target target) { return ExamineFor(target, model); }

Evaluation Evaluate(Session& session, Dataset& data, const EvaluateOptions& options) {
  return EvaluateEach(session, data, options, [](const std::vector<int64_t>&) {});
}

Comparison Compare(const Model& a, const Model& b, Dataset& samples,
                   const CompareOptions& options) {
  if (options.layer_samples.value_or(0) < 0)
    Fail("{} cannot be negative", OptionName("layer_samples"));
  return report::CompareFully(a, b, samples, options);
}

Benchmark Bench(const Model& model, const BenchOptions& options) {
  if (options.runs.value_or(1) < 1) Fail("{} must be at least 1", OptionName("runs"));
  if (!(options.seconds >= 0)) Fail("the time to measure for cannot be {}", options.seconds);
  if (!options.inputs.empty() && !options.stream.empty()) {
    Fail("give either {} or {}", OptionName("inputs"), OptionName("stream"));
  }
  if (!options.sizes.empty() && !(options.inputs.empty() && options.stream.empty())) {
    Fail("inputs that are given have their own sizes, so leave out {}", OptionName("sizes"));
  }
  return report::TimeModel(model, options);
}

}  // namespace octavo
