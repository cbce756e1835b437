#pragma once

#include <memory>
#include <utility>

#include "graph/module.h"
#include "octavo/model.h"

namespace octavo {

// The library's own way between a public Model and the Module inside it.
struct ModelAccess {
  static const Module& Unwrap(const Model& model) { return *model.module_; }
  static Model Wrap(Module module) {
    return Model(std::make_shared<const Module>(std::move(module)));
  }
};

}  // namespace octavo
