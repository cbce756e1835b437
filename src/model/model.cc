#include "octavo/model.h"

#include <algorithm>
#include <iterator>
#include <optional>
#include <utility>

#include "base/error.h"
#include "base/file.h"
#include "base/limits.h"
#include "formats/foreign_file.h"
#include "formats/model_file.h"
#include "formats/saving.h"
#include "graph/entry_point.h"
#include "model/compiled_model.h"
#include "model/model_access.h"
#include "model/model_files.h"
#include "model/source_hash.h"

namespace octavo {
namespace {

// Afterwards the files hold no second copy of the weights.
Model Read(ModelFiles& files, FunctionRef<Module()> read) {
  Module module = InContext(files.name, read);
  module.source = files.name;
  const uint64_t hash = HashOf(files);
  files.main = std::move(files.main).Reassembled();
  for (auto& [path, file] : files.external) file = std::move(file).Reassembled();
  return ModelAccess::WrapAsRead(std::move(module), hash);
}

// Nothing if the model is saved as it is.
std::optional<CompiledModel::OtherForm> FormToSave(const CompiledModel& compiled,
                                                   FileFormat format) {
  if (format != FileFormat::kTflite || !compiled.make_tflite_form) return std::nullopt;
  return compiled.make_tflite_form();
}

}  // namespace

Model LoadModel(const std::filesystem::path& path, ModelFiles& files) {
  files.name = path.string();
  return Read(files, [&] {
    if (std::error_code absent; std::filesystem::exists(path / "saved_model.pb", absent)) {
      Fail("this is a TensorFlow SavedModel, not a frozen graph: {}", kHowToFreeze);
    }
    files.main = SharedBytes::AsSource(ReadFile(path, kMaxModelBytes));
    const ExternalFiles beside = FilesBeside(path);
    return ReadModel(files.main, [&](const std::filesystem::path& relative) {
      return files.external[relative] = beside(relative);
    });
  });
}

Model ModelFrom(ModelFiles& files) {
  files.main = SharedBytes::AsSource(files.main);
  for (auto& [path, file] : files.external) file = SharedBytes::AsSource(file);
  const ExternalFiles open = [&](const auto& relative) { return files.external.at(relative); };
  return Read(files,
              [&] { return ReadModel(files.main, files.external.empty() ? nullptr : open); });
}

Model::Model(std::shared_ptr<const Module> module)
    : module_(std::move(module)), compiled_(std::make_shared<CompiledModel>()) {}

Model Model::Load(const std::filesystem::path& path) {
  ModelFiles files;
  return LoadModel(path, files);
}

Model Model::FromBytes(std::vector<std::byte> bytes, std::string name) {
  ModelFiles files{std::move(name), SharedBytes(std::move(bytes))};
  return ModelFrom(files);
}

std::vector<std::string> Model::signatures() const {
  std::vector<std::string> names;
  for (const Signature& signature : module_->signatures) names.push_back(signature.name);
  return names;
}

std::vector<TensorInfo> Model::inputs(std::string_view signature) const {
  const EntryPoint entry = FindEntryPoint(*module_, signature);
  return entry.Describe(entry.inputs);
}

std::vector<TensorInfo> Model::outputs(std::string_view signature) const {
  const EntryPoint entry = FindEntryPoint(*module_, signature);
  return entry.Describe(entry.outputs);
}

Model Model::WithSignature(std::string_view signature) const {
  return signature.empty() ? *this : ModelAccess::Wrap(KeepSignature(*module_, signature));
}

std::vector<std::byte> Model::ToBytes(std::vector<std::string>* warnings) const {
  if (const auto other = FormToSave(*compiled_, FileFormat::kTflite)) {
    if (warnings != nullptr) std::ranges::copy(other->warnings, std::back_inserter(*warnings));
    return other->model.ToBytes(warnings);
  }
  std::vector<std::string> unwanted;
  return InContext(module_->source, [&] {
    return WriteModel(*module_, FormatFor(module_->target).value_or(FileFormat::kTflite),
                      warnings != nullptr ? *warnings : unwanted);
  });
}

std::vector<std::string> Model::Save(const std::filesystem::path& path) const {
  const auto other =
      FormToSave(*compiled_, InContext(path.string(), [&] { return FormatOf(path); }));
  if (!other) return SaveModel(*module_, path);
  std::vector<std::string> warnings = other->warnings;
  std::ranges::move(other->model.Save(path), std::back_inserter(warnings));
  return warnings;
}

}  // namespace octavo
