#include "formats/foreign_file.h"

#include <algorithm>
#include <array>
#include <string_view>

#include "base/format.h"

namespace octavo {
namespace {

using namespace std::string_view_literals;

constexpr std::string_view kZipMagic = "PK\x03\x04";
constexpr std::string_view kConvert = "export the model to ONNX or .tflite first";
constexpr std::string_view kTorchExport = "export the model with torch.onnx.export first";
constexpr std::string_view kUnpack = "unpack it first";
constexpr std::string_view kSwapped = "check the order of the arguments";

struct Kind {
  std::string_view magic;
  // More text that the first pages must hold.
  std::string_view clue;
  std::string_view what;
  std::string_view advice;
};

// The first match counts.
constexpr auto kKinds = std::to_array<Kind>({
    {"version https://git-lfs", "", "a Git LFS pointer", "fetch the model with `git lfs pull`"},
    {kZipMagic, "keras_version", "a Keras archive", kConvert},
    {kZipMagic, "data.pkl", "a PyTorch checkpoint", kTorchExport},
    {kZipMagic, ".npy", "a NumPy archive", kSwapped},
    {kZipMagic, "", "a zip archive", kUnpack},
    {"\x1f\x8b", "", "compressed with gzip", kUnpack},
    {"\3757zXZ", "", "compressed with xz", kUnpack},
    {"\x28\xb5\x2f\xfd", "", "compressed with zstd", kUnpack},
    {"BZh", "1AY&SY", "compressed with bzip2", kUnpack},
    {"\x89HDF", "", "an HDF5 file, as Keras saves them", kConvert},
    {"\x80\x02", "", "a Python pickle, as PyTorch saves them", kTorchExport},
    {"\x80\x04", "", "a Python pickle", kConvert},
    {"GGUF", "", "a GGUF file", kConvert},
    {"\x93NUMPY", "", "a NumPy array", kSwapped},
    {"\x89PNG", "", "a PNG image", kSwapped},
    {"\xff\xd8\xff", "", "a JPEG image", kSwapped},
    {"", "\0\0\0\0{\""sv, "a safetensors file, which has weights alone", kConvert},
    {"", "\0ustar"sv, "a tar archive", kUnpack},
});

bool Contains(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

bool IsText(std::string_view start) {
  return std::ranges::none_of(start, [](unsigned char letter) {
    return letter < ' ' && letter != '\t' && letter != '\n' && letter != '\r';
  });
}

bool IsWebPage(std::string_view text) {
  return Contains(text, "<html") || Contains(text, "<HTML") || Contains(text, "<!DOCTYPE") ||
         Contains(text, "<!doctype");
}

// Protocol buffers have no magic number. A SavedModel starts with version 1 as field 1, and the
// graph of a checkpoint with a description of its operators.
std::string_view UnfrozenKind(std::string_view start) {
  if (start.starts_with("\x08\x01\x12")) return "a TensorFlow SavedModel";
  if (IsText(start)) {
    return Contains(start, "node {") && Contains(start, "op:") ? "a GraphDef in text form" : "";
  }
  const bool lists_operators = Contains(start, "\022\004type");
  return start[0] == '\n' && lists_operators ? "the graph of a TensorFlow checkpoint" : "";
}

}  // namespace

std::string ExplainForeignFile(std::span<const std::byte> file) {
  constexpr size_t kExamined = 4096;
  constexpr size_t kHeader = 8;
  const std::string_view start(reinterpret_cast<const char*>(file.data()),
                               std::min(file.size(), kExamined));
  if (start.empty()) return "the file is empty";
  if (start.size() < kHeader) return "the file is too short to be a model: it may be truncated";
  for (const Kind& kind : kKinds) {
    if (start.starts_with(kind.magic) && Contains(start, kind.clue)) {
      return Format("this is not a .tflite, .onnx or .pb model, but {}: {}", kind.what,
                    kind.advice);
    }
  }
  if (const std::string_view kind = UnfrozenKind(start); !kind.empty()) {
    return Format("this is {}, not a frozen binary graph: {}", kind, kHowToFreeze);
  }
  if (IsText(start)) {
    return IsWebPage(start) ? "this is not a .tflite, .onnx or .pb model, but an HTML page: the "
                              "download failed, "
                              "or saved a page about the model in place of the raw file"
                            : "this is not a .tflite, .onnx or .pb model, but text";
  }
  if (start.find_first_not_of('\0') == std::string_view::npos) {
    return "this is not a .tflite, .onnx or .pb model: it starts with nothing but zeros, as a "
           "damaged or "
           "unfinished download does";
  }
  return "this is not a model: it lacks the identifier \"TFL3\" of a .tflite file, and does not "
         "start like an ONNX model or a frozen graph";
}

}  // namespace octavo
