#include "octavo/quantize.h"

#include "api/io_layout.h"
#include "cli/commands.h"
#include "cli/results.h"
#include "cli/shared_options.h"
#include "report/compare.h"

namespace octavo::cli {
namespace {

struct QuantizeArguments : Arguments {
  QuantizeOptions quantize;
};

constexpr int64_t kComparedSamples = 200;

// Reloads the written file, so that the figures are those that its users will get. If that takes
// another layout than the samples', `quantized` stands in for it.
Comparison CompareWritten(const Model& original, const Model& quantized,
                          const QuantizeArguments& arguments) {
  DataOptions few = arguments.preparation;
  few.samples = std::min(few.samples.value_or(kComparedSamples), kComparedSamples);
  Dataset samples(arguments.data, original.inputs(), few);
  ProgressBar bar;
  const bool keeps = arguments.quantize.io_layout == IoLayout::kKeep;
  return report::CompareBriefly(original, keeps ? Model::Load(arguments.output) : quantized,
                                samples, arguments.run, bar.callback());
}

void AddMethod(Command& command, QuantizeOptions& options) {
  AddLayerPrecisions(command, options);
  command.Group("The method");
  command.Choice("--effort", "fast takes the extremes; best also learns the rounding",
                 {{"fast", Effort::kFast}, {"default", Effort::kDefault}, {"best", Effort::kBest}},
                 options.effort);
  AddSeed(command, options);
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
                               .float_bytes = std::filesystem::file_size(arguments.model),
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
