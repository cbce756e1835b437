#include "octavo/convert.h"

#include "cli/commands.h"
#include "cli/results.h"

namespace octavo::cli {
namespace {

struct ConvertArguments : Arguments {
  IoType io = IoType::kFloat;
  IoLayout io_layout = IoLayout::kKeep;
};

void ConvertCommand(const ConvertArguments& arguments) {
  const Model model = LoadForWriting(arguments);
  const ConvertOptions settings{.io = arguments.io,
                                .run = arguments.run,
                                .io_layout = arguments.io_layout,
                                .target = arguments.target};
  ConvertResult result = WithProgress(settings, [&](const ConvertOptions& options) {
    if (arguments.data.empty()) return Convert(model, options);
    Dataset samples(arguments.data, model.inputs(), arguments.preparation);
    ConvertResult converted = Convert(model, samples, options);
    for (const std::string& warning : samples.warnings()) converted.warnings.push_back(warning);
    return converted;
  });
  const std::vector<std::string> changes = result.model.Save(arguments.output);
  result.warnings.insert(result.warnings.end(), changes.begin(), changes.end());
  Report(summary::Conversion{arguments.output.string(), SavedBytes(result.model, arguments), result,
                             InspectFor(result.model, arguments.target)},
         arguments);
  PrintWarnings(result.warnings);
}

}  // namespace

void AddConvert(CLI::App& program) {
  Command command(program, "convert", "Write a float or quantized model as .tflite or .onnx",
                  "  octavo convert model_int8.onnx -o model_int8.tflite\n"
                  "  octavo convert frozen.pb -o model.onnx\n"
                  "  octavo convert with_fake_quant.pb --data samples.npy -o model_int.tflite");
  auto& arguments = command.Runs(ConvertCommand);
  AddModel(command, arguments);
  AddModelOutput(command, arguments);
  AddIoType(command, arguments.io);
  AddIoLayout(command, arguments.io_layout);
  command.Group("For tensors without a learned range");
  AddData(command, arguments, false);
  AddPreparation(command, arguments.preparation);
  AddRunning(command, arguments.run);
}

}  // namespace octavo::cli
