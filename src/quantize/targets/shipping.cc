#include "quantize/targets/shipping.h"

#include <utility>

#include "base/error.h"
#include "model/model_access.h"
#include "quantize/targets/target.h"

namespace octavo {

Model FinishFor(Target target, const Model& model) {
  Module module = ModelAccess::Unwrap(model);
  module.target = target;
  if (const auto finish = quantize::DescriptionOf(target).finish) {
    InContext(module.source, [&] { finish(module.graphs[0]); });
  }
  return ModelAccess::Wrap(std::move(module));
}

}  // namespace octavo
