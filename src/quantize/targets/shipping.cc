#include "quantize/targets/shipping.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/spelling.h"
#include "formats/model_file.h"
#include "formats/saving.h"
#include "model/model_access.h"
#include "ops/unsupported.h"
#include "quantize/targets/support.h"

namespace octavo {
namespace {

using FindingKind = TargetFinding::Kind;

std::optional<quantize::Objection> ObjectInOctavo(const Graph& /*graph*/, const Node& node) {
  if (node.op != &ops::kUnsupported) return std::nullopt;
  return quantize::Objection{FindingKind::kRefused, "Octavo does not have it"};
}

// Adds what would keep it from being written to the findings.
std::optional<Module> AsFile(Module module, FileFormat format, TargetReport& report) {
  const auto refuse = [&](std::string reason) {
    report.findings.push_back({.kind = FindingKind::kRefused, .reason = std::move(reason)});
  };
  if (module.source_hash && module.format == format && !module.is_frozen_graph) return module;
  if (module.source_hash) {
    refuse(Format("it reads only {} files. The other findings are of what {} would write",
                  format == FileFormat::kOnnx ? "ONNX" : ".tflite", OperationName("convert")));
  }
  try {
    module.target = Target::kDefault;
    std::vector<std::string> changes;
    return ReadModel(SharedBytes(WriteModel(std::move(module), format, changes)), nullptr);
  } catch (const Error& error) {
    refuse(error.what());
    return std::nullopt;
  }
}

}  // namespace

Model FormFor(Target target, const Model& model) {
  const auto& make = ModelAccess::Compiled(model).make_tflite_form;
  return make && FormatFor(target) == FileFormat::kTflite ? make().model : model;
}

Model FinishFor(Target target, const Model& model, std::vector<std::string>& warnings) {
  Module module = ModelAccess::Unwrap(model);
  module.target = target;
  if (const auto finish = quantize::DescriptionOf(target).finish) {
    InContext(ModelAccess::Unwrap(model).source, [&] { finish(module, warnings); });
  }
  if (target == Target::kMicro) {
    const auto footprint = ExamineFor(target, ModelAccess::Wrap(module)).footprint;
    module.arena_bytes = footprint ? footprint->arena_bytes : 0;
  }
  return ModelAccess::Wrap(std::move(module));
}

TargetReport ExamineFor(Target target, const Model& model) {
  TargetReport report{.target = target};
  const Model form = FormFor(target, model);
  const Module& module = ModelAccess::Unwrap(form);
  const std::optional<FileFormat> format = FormatFor(target);
  if (!format) {
    quantize::AddFindings(module, ObjectInOctavo, report);
    return report;
  }
  const std::optional<Module> file = AsFile(module, *format, report);
  const auto examine = quantize::DescriptionOf(target).examine;
  if (!file || examine == nullptr) return report;
  InContext(module.source, [&] { examine(*file, report); });
  if (!quantize::HasScaledActivations(file->graphs[0])) {
    std::erase_if(report.findings,
                  [](const TargetFinding& finding) { return finding.kind == FindingKind::kFloat; });
  }
  std::ranges::stable_sort(report.findings, {}, &TargetFinding::kind);
  return report;
}

}  // namespace octavo
