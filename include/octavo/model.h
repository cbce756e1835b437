#pragma once

#include <cstddef>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "octavo/export.h"
#include "octavo/tensor.h"

namespace octavo {

struct CompiledModel;
struct Module;

// A network. It never changes, so copies are cheap and any number of threads may share one.
// Its weights are packed once, for all its sessions.
class OCTAVO_API Model {
 public:
  // Both check the whole file. A model with unsupported operators loads, so that it can be
  // described; starting a Session on it is what fails. The model does not depend on its file
  // afterwards.
  static Model Load(const std::filesystem::path& path);
  static Model FromBytes(std::vector<std::byte> bytes, std::string name = "model");

  // The names of the model's entry points, if its file has any.
  std::vector<std::string> signatures() const;

  // With a signature, these carry that signature's names and are in its order.
  std::vector<TensorInfo> inputs(std::string_view signature = {}) const;
  std::vector<TensorInfo> outputs(std::string_view signature = {}) const;

  // A model of that entry point alone, whose inputs and outputs have its names and order.
  Model WithSignature(std::string_view signature) const;

  // The model as a .tflite file, or as ONNX if it was made for ONNX Runtime. What Save would return
  // is added to `warnings`.
  std::vector<std::byte> ToBytes(std::vector<std::string>* warnings = nullptr) const;
  // The extension chooses the format, and .cc gives a .tflite file as a C array with a header. The
  // file is written whole or not at all. Returns a warning for each thing that the format changes,
  // such as the rule by which integer nodes round.
  std::vector<std::string> Save(const std::filesystem::path& path) const;

 private:
  friend struct ModelAccess;
  explicit Model(std::shared_ptr<const Module> module);

  std::shared_ptr<const Module> module_;
  std::shared_ptr<const CompiledModel> compiled_;
};

}  // namespace octavo
