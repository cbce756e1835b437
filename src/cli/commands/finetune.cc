#include "octavo/finetune.h"

#include <filesystem>
#include <system_error>

#include "base/error.h"
#include "base/file.h"
#include "base/limits.h"
#include "cli/commands.h"
#include "cli/option_values.h"
#include "cli/results.h"
#include "cli/shared_options.h"
#include "formats/saving.h"
#include "render/training.h"

namespace octavo::cli {
namespace {

struct FinetuneArguments : Arguments {
  FinetuneOptions finetune;
};

FinetuneResult FinetuneWithLog(const Model& model, const FinetuneArguments& arguments) {
  Dataset samples(arguments.data, model.inputs(), arguments.preparation);
  ProgressBar bar;
  FinetuneOptions options = arguments.finetune;
  options.quantize.run = arguments.run;
  options.quantize.progress = bar.callback();
  options.monitor = summary::LogTraining([&](const std::string& line) { bar.Log(line); });
  options.quantize.target = arguments.target;
  options.quantize.format = FormatOf(arguments.output);
  return Finetune(model, samples, options);
}

// Neither file need exist yet, so it is their paths that are compared.
void RequireSeparateCheckpoint(const FinetuneArguments& arguments) {
  const auto resolved = [](const std::filesystem::path& path) {
    std::error_code unusable;
    return std::filesystem::weakly_canonical(std::filesystem::absolute(FollowLinks(path), unusable),
                                             unusable);
  };
  const std::filesystem::path checkpoint = resolved(arguments.finetune.checkpoint);
  if (!checkpoint.empty() && checkpoint == resolved(arguments.output)) {
    Fail("{}: the model would overwrite the checkpoint; give --checkpoint and -o different files",
         arguments.output.string());
  }
}

void FinetuneCommand(const FinetuneArguments& arguments) {
  RequireSeparateCheckpoint(arguments);
  FinetuneResult result = FinetuneWithLog(LoadForWriting(arguments), arguments);
  SaveQuantized(result.model, arguments, result.warnings);
  const summary::Finetuning report{arguments.output.string(), SavedBytes(result.model, arguments),
                                   result, InspectFor(result.model, arguments.target)};
  Report(report, arguments);
  PrintWarnings(report.result.warnings);
}

void AddTraining(Command& command, FinetuneOptions& options) {
  command.Group("Training");
  command.Integer("--epochs", "Passes over the data (default: to suit its size)", 1, kMaxElements,
                  options.epochs);
  command.Integer("--batch-size", "Samples in a step (default: 32)", 1, kMaxElements,
                  options.batch_size);
  command.Text("--learning-rate", "RATE", "Relative to the weights (default: 0.001 to 0.01)",
               [&](const std::string& text) { options.learning_rate = ParsePositiveNumber(text); });
  command.Choice("--optimizer", "sgd has momentum (default: adam)",
                 {{"adam", OptimizerType::kAdam}, {"sgd", OptimizerType::kSgd}}, options.optimizer);
  command.Integer("--quant-delay", "Train in float until step N (default: 0)", 0, kMaxElements,
                  options.quant_delay);
  command.Integer("--freeze-bn-delay", "Batch norms follow each batch until step N (default: 0)", 0,
                  kMaxElements, options.freeze_bn_delay);
  AddSeed(command, options.quantize);
  command.Path("--checkpoint", "FILE", "Keep the run's state here, and resume from it if it exists",
               options.checkpoint);
}

}  // namespace

void AddFinetune(CLI::App& program) {
  Command command(
      program, "finetune", "Quantize a float model by training it, with or without labels",
      "  octavo finetune model.onnx --data images.npy --weights int4 --threads 4 -o out.tflite\n"
      "  octavo finetune model.tflite --data photos/ --labels labels.csv --checkpoint run.ckpt -o "
      "out.tflite");
  auto& arguments = command.Runs(FinetuneCommand);
  AddModel(command, arguments);
  AddModelOutput(command, arguments);
  AddData(command, arguments);
  AddLabels(command,
            "A .npy, IDX or CSV file, or DATA if it has a folder for each class (default: none)",
            arguments.finetune);
  AddResultForm(command, arguments.finetune.quantize);
  AddLayerPrecisions(command, arguments.finetune.quantize);
  AddTraining(command, arguments.finetune);
  AddPreparation(command, arguments.preparation);
  AddRunning(command, arguments.run);
}

}  // namespace octavo::cli
