#include "octavo/convert.h"

#include "cli/commands.h"
#include "cli/results.h"

namespace octavo::cli {
namespace {

struct ConvertArguments : Arguments {
  IoType io = IoType::kFloat;
};

void ConvertCommand(const ConvertArguments& arguments) {
  CheckOutputPath(arguments, ".tflite");
  const Model model = Model::Load(arguments.model);
  const ConvertOptions settings{.io = arguments.io, .run = arguments.run};
  const ConvertResult result = WithProgress(settings, [&](const ConvertOptions& options) {
    if (arguments.data.empty()) return Convert(model, options);
    Dataset samples(arguments.data, model.inputs(), arguments.preparation);
    ConvertResult converted = Convert(model, samples, options);
    for (const std::string& warning : samples.warnings()) converted.warnings.push_back(warning);
    return converted;
  });
  result.model.Save(arguments.output);
  Report(summary::Conversion{arguments.output.string(),
                             std::filesystem::file_size(arguments.output), result},
         arguments);
  PrintWarnings(result.warnings);
}

}  // namespace

void AddConvert(CLI::App& program) {
  Command command(program, "convert",
                  "Turn a frozen graph into a .tflite, with any ranges it learned",
                  "  octavo convert frozen.pb -o model.tflite\n"
                  "  octavo convert with_fake_quant.pb --data samples.npy -o model_int.tflite");
  auto& arguments = command.Runs(ConvertCommand);
  AddModel(command, arguments);
  command.Path("-o,--output", "OUT", "The .tflite file to write", arguments.output).Required();
  AddIoType(command, arguments.io);
  command.Group("For tensors without a learned range");
  AddData(command, arguments, false);
  AddPreparation(command, arguments.preparation);
  AddRunning(command, arguments.run);
}

}  // namespace octavo::cli
