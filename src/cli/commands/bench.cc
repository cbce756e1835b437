#include "octavo/bench.h"

#include "base/limits.h"
#include "cli/commands.h"
#include "cli/results.h"

namespace octavo::cli {
namespace {

struct BenchArguments : Arguments {
  BenchOptions bench;
};

void BenchCommand(const BenchArguments& arguments) {
  const Model model = Model::Load(arguments.model);
  const Benchmark result = WithProgress(arguments.bench, [&](BenchOptions& options) {
    options.run = arguments.run;
    options.signature = arguments.selection.signature;
    if (!arguments.inputs.empty()) {
      options.inputs = ReadInputs(arguments.inputs, model.inputs(options.signature));
    }
    return Bench(model, options);
  });
  Report(result, arguments);
  PrintWarnings(result.warnings);
}

}  // namespace

void AddBench(CLI::App& program) {
  Command command(program, "bench", "Time a model",
                  "  octavo bench model.tflite --threads 4\n"
                  "  octavo bench model.tflite --profile");
  auto& arguments = command.Runs(BenchCommand);
  AddModel(command, arguments);
  AddInputFiles(command, "Inputs, as for run (default: seeded random values)", arguments);
  command.Integer("--runs", "Runs to time (default: as many as take a second)", 1, kMaxElements,
                  arguments.bench.runs);
  command.Flag("--profile", "Time each layer too", arguments.bench.profile);
  AddSignature(command, arguments);
  AddRunning(command, arguments.run);
}

}  // namespace octavo::cli
