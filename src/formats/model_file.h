#pragma once

#include <filesystem>
#include <optional>

#include "base/bytes.h"
#include "graph/module.h"

namespace octavo {

// Recognizes the format from the content, and reads it. Every index, size, scale and buffer is
// checked, and nodes are in order; what each operator asks of its operands is left to Specialize.
// Errors give the cause alone, and the caller adds the file's name. `folder` is the file's own,
// where an ONNX model may keep its weights.
Module ReadModel(const SharedBytes& file, const std::optional<std::filesystem::path>& folder = {});

}  // namespace octavo
