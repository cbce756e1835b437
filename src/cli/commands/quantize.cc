#include "octavo/quantize.h"

#include "api/io_layout.h"
#include "api/model_access.h"
#include "cli/commands.h"
#include "cli/results.h"

namespace octavo::cli {
namespace {

struct QuantizeArguments : Arguments {
  QuantizeOptions quantize;
};

constexpr int64_t kComparedSamples = 200;

// Reloads the written file, so that the figures are those that its users will get. If that takes
// another layout than the samples', `quantized` stands in for it.
summary::Comparison CompareWritten(const Model& original, const Model& quantized,
                                   const QuantizeArguments& arguments) {
  DataOptions few = arguments.preparation;
  few.samples = std::min(few.samples.value_or(kComparedSamples), kComparedSamples);
  Dataset samples(arguments.data, original.inputs(), few);
  ProgressBar bar;
  const bool keeps = arguments.quantize.io_layout == IoLayout::kKeep;
  return summary::Compare(original, keeps ? Model::Load(arguments.output) : quantized, samples,
                          arguments.run, bar.callback());
}

LayerPrecision ParseLayerPrecision(const std::string& text) {
  const size_t split = text.rfind('=');
  for (const auto& [name, precision] : {std::pair{"int4", Precision::kInt4},
                                        {"int8", Precision::kInt8},
                                        {"int16", Precision::kInt16},
                                        {"float", Precision::kFloat}}) {
    if (split != std::string::npos && text.substr(split + 1) == name) {
      return {text.substr(0, split), precision};
    }
  }
  Fail("expected PATTERN=int4|int8|int16|float");
}

void AddMethod(Command& command, QuantizeOptions& options) {
  command
      .Text(
          "--precision", "PATTERN=TYPE",
          "int4, int8, int16 or float for the layers whose names match; repeatable",
          [&](const std::string& text) { options.precisions.push_back(ParseLayerPrecision(text)); })
      .Repeated();
  command.Group("The method");
  command.Choice("--effort", "fast takes the extremes; best also learns the rounding",
                 {{"fast", Effort::kFast}, {"default", Effort::kDefault}, {"best", Effort::kBest}},
                 options.effort);
  command.Integer("--seed", "The same data and seed give the same file (default: 0)", 0, INT64_MAX,
                  options.seed);
}

void QuantizeCommand(const QuantizeArguments& arguments) {
  const Model model = LoadForWriting(arguments);
  Dataset samples(arguments.data, model.inputs(), arguments.preparation);
  const QuantizeResult result = WithProgress(arguments.quantize, [&](QuantizeOptions& options) {
    options.run = arguments.run;
    options.io_layout = IoLayout::kKeep;
    return Quantize(model, samples, options);
  });
  WithIoLayout(result.model, arguments.quantize.io_layout).Save(arguments.output);

  summary::Quantization report{.path = arguments.output.string(),
                               .calibration_samples = samples.samples_read(),
                               .float_bytes = SourceBytes(model),
                               .quantized_bytes = std::filesystem::file_size(arguments.output),
                               .comparison = CompareWritten(model, result.model, arguments),
                               .float_layers = result.float_layers,
                               .warnings = samples.warnings()};
  report.warnings.insert(report.warnings.end(), result.warnings.begin(), result.warnings.end());
  Report(report, arguments);
  PrintWarnings(report.warnings);
}

}  // namespace

void AddQuantize(CLI::App& program) {
  Command command(
      program, "quantize", "Turn a float model into an integer one",
      "  octavo quantize model.tflite --data samples.npy -o model_int8.tflite\n"
      "  octavo quantize model.tflite --data photos/ --mean 127.5 --std 127.5 -o out.tflite");
  auto& arguments = command.Runs(QuantizeCommand);
  AddModel(command, arguments);
  command.Path("-o,--output", "OUT", "The .tflite or .onnx file to write", arguments.output)
      .Required();
  AddData(command, arguments);
  AddResultForm(command, arguments.quantize);
  AddMethod(command, arguments.quantize);
  AddPreparation(command, arguments.preparation);
  AddRunning(command, arguments.run);
}

}  // namespace octavo::cli
