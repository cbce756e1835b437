#include "base/limits.h"
#include "cli/commands.h"
#include "cli/results.h"
#include "octavo/evaluate.h"

namespace octavo::cli {
namespace {

struct EvalArguments : Arguments {
  EvaluateOptions evaluate;
};

void EvalCommand(const EvalArguments& arguments) {
  Session session(Model::Load(arguments.model), arguments.run, arguments.selection);
  Dataset samples(arguments.data, session.inputs(), arguments.preparation);
  const Evaluation result = WithProgress(arguments.evaluate, [&](const EvaluateOptions& options) {
    return Evaluate(session, samples, options);
  });
  Report(result, arguments);
  PrintWarnings(result.warnings);
}

}  // namespace

void AddEval(CLI::App& program) {
  Command command(program, "eval", "Measure a classifier's accuracy and speed",
                  "  octavo eval model.tflite --data images.npy --labels labels.npy\n"
                  "  octavo eval model.tflite --data photos/ --labels labels.csv --crop 0.875\n"
                  "  octavo eval model.tflite --data class_folders/ --class-names classes.txt");
  auto& arguments = command.Runs(EvalCommand);
  AddModel(command, arguments);
  AddData(command, arguments);
  command.Text(
      "--labels", "LABELS", "A .npy, IDX or CSV file (default: the images' folders)",
      [&](const std::string& file) { arguments.evaluate.labels = std::filesystem::path(file); });
  command.Path("--class-names", "FILE", "The model's classes, for labels that are names",
               arguments.evaluate.class_names);
  command.Integer("--label-offset", "Add N to each label (default: 1 if class 0 is background)",
                  -kMaxElements, kMaxElements, arguments.evaluate.label_offset);
  AddSignature(command, arguments);
  AddPreparation(command, arguments.preparation);
  AddRunning(command, arguments.run);
}

}  // namespace octavo::cli
