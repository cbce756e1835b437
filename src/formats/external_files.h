#pragma once

#include <filesystem>
#include <functional>

#include "base/bytes.h"

namespace octavo {

// Gives the file at a path relative to a model's own, where an ONNX model may keep its weights.
// It is empty for a model that was not read from a file.
using ExternalFiles = std::function<SharedBytes(const std::filesystem::path&)>;

}  // namespace octavo
