#include "formats/model_file.h"

#include "base/error.h"
#include "base/limits.h"
#include "formats/foreign_file.h"
#include "formats/graphdef/reader.h"
#include "formats/onnx/read/reader.h"
#include "formats/tflite/reader.h"
#include "graph/validate.h"

namespace octavo {

Module ReadModel(const SharedBytes& file, const ExternalFiles& external) {
  const bool is_tflite = tflite::HasIdentifier(file.span());
  const bool is_onnx = !is_tflite && onnx::StartsLikeModel(file.span());
  if (!is_tflite && !is_onnx && !graphdef::StartsLikeGraph(file.span())) {
    Fail("{}", ExplainForeignFile(file.span()));
  }
  if (file.size() > kMaxModelBytes) {
    Fail("the file has {}, which exceeds the limit of {}", FormatBytes(file.size()),
         FormatBytes(kMaxModelBytes));
  }
  Module module = is_tflite ? tflite::Read(file)
                  : is_onnx ? onnx::Read(file, external)
                            : graphdef::Read(file);
  module.source_bytes += file.size();
  module.format = is_onnx ? FileFormat::kOnnx : FileFormat::kTflite;
  module.is_frozen_graph = !is_tflite && !is_onnx;
  Validate(module);
  return module;
}

}  // namespace octavo
