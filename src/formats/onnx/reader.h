#pragma once

#include <cstddef>
#include <filesystem>
#include <optional>
#include <span>

#include "base/bytes.h"
#include "graph/module.h"

namespace octavo::onnx {

// The format has no identifier, so this asks whether the file starts with a version and another of
// a model's fields.
bool StartsLikeModel(std::span<const std::byte> file);

// Module::as_written has every tensor under the file's name for it, and the main graph is its
// simplified form. `folder` is where external data is looked for.
Module Read(const SharedBytes& file, const std::optional<std::filesystem::path>& folder);

}  // namespace octavo::onnx
