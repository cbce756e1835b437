#include <string_view>
#include <variant>

#include "base/error.h"
#include "base/limits.h"
#include "base/spelling.h"
#include "octavo/finetune.h"
#include "quantize/targets/shipping.h"
#include "quantize/targets/target.h"
#include "train/finetune_run.h"

namespace octavo {
namespace {

void CheckFinetuneOptions(const FinetuneOptions& options) {
  const auto require = [](std::string_view name, int64_t value, int64_t lowest) {
    if (value < lowest || value > kMaxElements) {
      Fail("{} must be from {} to {}, and is {}", name, lowest, kMaxElements, value);
    }
  };
  require("the number of epochs", options.epochs.value_or(1), 1);
  require("the batch size", options.batch_size, 1);
  require("the quantization delay", options.quant_delay, 0);
  require("the batch-norm delay", options.freeze_bn_delay, 0);
  if (const double rate = options.learning_rate.value_or(1); !(rate > 0 && rate < 1e30)) {
    Fail("the learning rate must be a positive number below 1e30, and is {}", rate);
  }
  if (options.freeze_bn_delay > 1 && options.batch_size == 1) {
    Fail("a batch of one sample has no statistics: raise {}, or drop {}", OptionName("batch_size"),
         OptionName("freeze_bn_delay"));
  }
  if (std::holds_alternative<std::monostate>(options.labels) &&
      (!options.class_names.empty() || options.label_offset)) {
    Fail("{} and {} need {}", OptionName("class_names"), OptionName("label_offset"),
         OptionName("labels"));
  }
  const QuantizeOptions& start = options.quantize;
  if (start.effort == Effort::kBest || start.min_sqnr || start.min_agreement) {
    Fail(
        "training takes the place of the best effort and of targets for SQNR or agreement; leave "
        "those out");
  }
}

}  // namespace

FinetuneResult Finetune(const Model& model, Dataset& samples, const FinetuneOptions& options) {
  CheckFinetuneOptions(options);
  FinetuneOptions ruled = options;
  ruled.quantize = quantize::WithTargetRules(options.quantize);
  ruled.quantize.format = ruled.format = ruled.quantize.format.value_or(options.format);
  FinetuneResult result = RunFinetuning(model, samples, ruled);
  FinishFor(ruled.quantize.target, result);
  return result;
}

}  // namespace octavo
