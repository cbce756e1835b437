#pragma once

#include <string>
#include <vector>

#include "octavo/inspect.h"
#include "octavo/model.h"
#include "quantize/targets/target.h"

namespace octavo {

// The model itself, or the one that stands in for it in the target's format.
Model FormFor(Target target, const Model& model);

// The model in its last form for the target, which it remembers.
Model FinishFor(Target target, const Model& model, std::vector<std::string>& warnings);

// The same for the result of quantizing, fine-tuning or converting.
template <class Result>
void FinishFor(Target target, Result& result) {
  result.model = FinishFor(target, result.model, result.warnings);
  if (!quantize::DescriptionOf(target).allows_float) result.float_layers.clear();
}

// The work of InspectFor.
TargetReport ExamineFor(Target target, const Model& model);

}  // namespace octavo
