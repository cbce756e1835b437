#include "model/source_hash.h"

#include <string>

#include "base/error.h"
#include "base/hash.h"
#include "formats/saving.h"
#include "model/model_access.h"

namespace octavo {

uint64_t HashOf(const ModelFiles& files) {
  uint64_t hash = HashBytes(files.main.span());
  for (const auto& [path, file] : files.external) hash = HashBytes(file.span(), hash);
  return hash;
}

std::vector<std::byte> StandInFile(const Model& model) {
  const Module& module = ModelAccess::Unwrap(model);
  std::vector<std::string> changes;
  const auto write = [&](FileFormat format) {
    return InContext(module.source, [&] { return WriteModel(module, format, changes); });
  };
  try {
    std::vector<std::byte> bytes = write(FileFormat::kTflite);
    if (changes.empty()) return bytes;
  } catch (const Error&) {
    // Some models have only an ONNX form.
    return write(FileFormat::kOnnx);
  }
  return write(FileFormat::kOnnx);
}

uint64_t SourceHash(const Model& model) {
  if (const auto& hash = ModelAccess::Unwrap(model).source_hash) return *hash;
  try {
    return HashBytes(StandInFile(model));
  } catch (const Error&) {
    return 0;
  }
}

}  // namespace octavo
