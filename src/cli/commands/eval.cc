#include "cli/commands.h"
#include "cli/results.h"
#include "cli/shared_options.h"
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
  AddLabels(command, "A .npy, IDX or CSV file (default: the images' folders)", arguments.evaluate);
  AddSignature(command, arguments);
  AddPreparation(command, arguments.preparation);
  AddRunning(command, arguments.run);
}

}  // namespace octavo::cli
