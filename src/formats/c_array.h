#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>

// A .tflite file as source code, for programs without a file system. Errors give the cause alone.
namespace octavo {

// By the extension: .c, .cc or .cpp, in any letter case.
bool IsCArray(const std::filesystem::path& path);

// Throws if the header beside `path` cannot be written, or is not one that Octavo wrote.
void RequireReplaceableHeader(const std::filesystem::path& path);

// Writes the source and its header, both or neither. `arena_bytes` may be 0 if it is unknown.
void WriteCArray(const std::filesystem::path& path, std::span<const std::byte> file,
                 uint64_t arena_bytes);

}  // namespace octavo
