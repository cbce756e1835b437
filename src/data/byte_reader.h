#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <span>

namespace octavo::data {

// Bytes that are read once, from front to back. Errors give the cause alone.
class ByteReader {
 public:
  ByteReader() = default;
  ByteReader(const ByteReader&) = delete;
  ByteReader& operator=(const ByteReader&) = delete;
  virtual ~ByteReader() = default;

  // Fills some of `bytes` and returns how many, which is 0 only at the end.
  virtual size_t ReadSome(std::span<std::byte> bytes) = 0;

  // These throw if the bytes run out.
  void Read(std::span<std::byte> bytes);
  void Skip(uint64_t count);

  // A compressed stream's checksum is tested only by reading past its last byte.
  void Finish();
};

// Gives a reader at the first byte, each time that it is called.
using ByteSource = std::function<std::unique_ptr<ByteReader>()>;

// Decompresses the file if it is gzipped.
std::unique_ptr<ByteReader> OpenFile(const std::filesystem::path& path);

enum class FileKind { kFolder, kArray, kArchive, kImage, kOther };

// Goes by the content, since extensions are often wrong.
FileKind Identify(const std::filesystem::path& path);

}  // namespace octavo::data
