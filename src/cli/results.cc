#include "cli/results.h"

#include <system_error>

#include "base/error.h"
#include "base/file.h"
#include "base/function_ref.h"
#include "data/text.h"
#include "formats/c_array.h"
#include "formats/rounding_change.h"
#include "formats/saving.h"
#include "model/model_access.h"

namespace octavo::cli {

namespace fs = std::filesystem;

namespace {

void CheckOutput(const Arguments& arguments, FunctionRef<void()> check_extension) {
  const fs::path& output = arguments.output;
  InContext(output.string(), [&] {
    std::error_code absent;
    if (fs::is_directory(output, absent)) Fail("this is a folder; -o takes the name of a file");
    check_extension();
    std::vector<fs::path> sources = arguments.inputs;
    sources.insert(sources.end(), {arguments.model, arguments.data});
    for (const fs::path& source : sources) {
      if (fs::equivalent(source, output, absent))
        Fail("this file is an input; choose another name");
    }
    RequireReplaceable(output);
  });
}

}  // namespace

void CheckOutputPath(const Arguments& arguments, std::string_view extension) {
  CheckOutput(arguments, [&] {
    if (data::Lowercase(arguments.output.extension().string()) != extension) {
      Fail("the extension chooses the format, and must be {}", extension);
    }
  });
}

Model LoadForWriting(const Arguments& arguments) {
  FileFormat format{};
  CheckOutput(arguments, [&] {
    format = FormatOf(arguments.output);
    RequireFormat(arguments.target, format);
    if (IsCArray(arguments.output)) RequireReplaceableHeader(arguments.output);
  });
  Model model = Model::Load(arguments.model).WithSignature(arguments.selection.signature);
  const Module& module = ModelAccess::Unwrap(model);
  InContext(module.source, [&] { RequireFit(module, format); });
  return model;
}

Model ReadSaved(const Model& model, const Arguments& arguments) {
  return IsCArray(arguments.output) ? Model::FromBytes(model.ToBytes(), arguments.output.string())
                                    : Model::Load(arguments.output);
}

uint64_t SavedBytes(const Model& model, const Arguments& arguments) {
  return IsCArray(arguments.output) ? model.ToBytes().size() : fs::file_size(arguments.output);
}

void SaveQuantized(const Model& model, const Arguments& arguments,
                   std::vector<std::string>& warnings) {
  for (const std::string& warning : model.Save(arguments.output)) {
    if (!IsRoundingWarning(warning)) warnings.push_back(warning);
  }
}

}  // namespace octavo::cli
