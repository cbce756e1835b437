#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <utility>

#include "graph/module.h"
#include "model/compiled_model.h"
#include "octavo/model.h"

namespace octavo {

// The library's own way between a public Model and the Module inside it.
struct ModelAccess {
  static const Module& Unwrap(const Model& model) { return *model.module_; }
  static const CompiledModel& Compiled(const Model& model) { return *model.compiled_; }
  static Model Wrap(Module module) { return WrapAsRead(std::move(module), std::nullopt); }
  // For a module that is still what the files with this hash hold.
  static Model WrapAsRead(Module module, std::optional<uint64_t> source_hash) {
    module.source_hash = source_hash;
    return Model(std::make_shared<const Module>(std::move(module)));
  }
  static Model WithTfliteForm(const Model& model, std::function<CompiledModel::OtherForm()> make) {
    Model with(model.module_);
    auto compiled = std::make_shared<CompiledModel>();
    compiled->make_tflite_form = std::move(make);
    with.compiled_ = std::move(compiled);
    return with;
  }
};

// The size of what a model was loaded from, with any external data.
inline uint64_t SourceBytes(const Model& model) { return ModelAccess::Unwrap(model).source_bytes; }

}  // namespace octavo
