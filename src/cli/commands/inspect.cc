#include "octavo/inspect.h"

#include "cli/commands.h"
#include "cli/results.h"
#include "model/model_access.h"
#include "render/targets.h"

namespace octavo::cli {
namespace {

struct InspectArguments : Arguments {
  bool layers = false;
};

void InspectCommand(const InspectArguments& arguments) {
  const Model model = Model::Load(arguments.model);
  const Inspection result = Inspect(model, arguments.selection.signature);
  const uint64_t bytes = SourceBytes(model);
  const TargetReport target = InspectFor(model, arguments.target);
  Print(arguments.json
            ? summary::ToJson(result, bytes, target)
            : summary::ToText(result, bytes, arguments.layers) + summary::ToText(target));
}

}  // namespace

void AddInspect(CLI::App& program) {
  Command command(program, "inspect", "Describe a model, even one that cannot run",
                  "  octavo inspect model.tflite\n"
                  "  octavo inspect model.tflite --layers\n"
                  "  octavo inspect model.tflite --target micro");
  auto& arguments = command.Runs(InspectCommand);
  AddModel(command, arguments);
  command.Flag("--layers", "List each layer, with the names that --fetch takes", arguments.layers);
  AddSignature(command, arguments);
  AddTarget(command, "Say what would not load, or would fall back, in this runtime", arguments);
}

}  // namespace octavo::cli
