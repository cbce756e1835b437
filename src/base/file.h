#pragma once

#include <cstddef>
#include <filesystem>
#include <span>

#include "base/bytes.h"
#include "base/function_ref.h"

// Errors from these give the cause alone; the caller adds the path with InContext.
namespace octavo {

SharedBytes MapFile(const std::filesystem::path& path);

// Has `write` fill a temporary file beside `path`, then renames it into place, so that `path` is
// either complete or as it was.
void ReplaceFile(const std::filesystem::path& path,
                 FunctionRef<void(const std::filesystem::path& temporary)> write);

// ReplaceFile for bytes that are already in memory.
void WriteFile(const std::filesystem::path& path, std::span<const std::byte> bytes);

}  // namespace octavo
