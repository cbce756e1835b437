#include "cli/arguments.h"

#include <CLI/CLI.hpp>

#include <algorithm>
#include <functional>
#include <utility>

#include "base/error.h"
#include "base/limits.h"
#include "cli/commands.h"
#include "cli/console.h"
#include "cli/option_values.h"
#include "data/text.h"

namespace octavo::cli {
namespace {

using Setter = std::function<void(const std::string&)>;

// Declares one command's options. Values arrive as text, and a setter throws an Error at a bad one.
class Command {
 public:
  Command(CLI::App& app, const std::string& name, const std::string& purpose,
          const std::string& examples, void (*function)(const Arguments&), Arguments& arguments)
      : app_(*app.add_subcommand(name, purpose)) {
    app_.footer("Examples:\n" + examples);
    app_.callback([function, &arguments] { arguments.command = function; });
    Path("MODEL", "", "A .tflite file, or a frozen TensorFlow .pb", arguments.model)->required();
    Flag("--json", "Print the results as JSON", arguments.json);
  }

  // The heading that the next options are listed under.
  void Group(std::string heading) { group_ = std::move(heading); }

  CLI::Option* Option(const std::string& name, const std::string& type, const std::string& help,
                      const Setter& set) {
    const auto set_all = [name, set](const CLI::results_t& values) {
      for (const std::string& value : values) {
        try {
          set(value);
        } catch (const Error& error) {
          throw CLI::ValidationError(Format("{} {}: {}", name, Quoted(value), error.what()));
        }
      }
      return true;
    };
    return app_.add_option(name, CLI::callback_t(set_all), help)->type_name(type)->group(group_);
  }

  CLI::Option* Path(const std::string& name, const std::string& type, const std::string& help,
                    std::filesystem::path& target) {
    return Option(name, type, help, [&target](const std::string& text) {
      if (text.empty()) Fail("expected a path");
      target = text;
    });
  }

  template <class Target>
  void Integer(const std::string& name, const std::string& help, int64_t lowest, int64_t highest,
               Target& target) {
    Option(name, "N", help, [lowest, highest, &target](const std::string& text) {
      const std::optional<int64_t> number = data::ParseWholeNumber(text);
      if (!number || *number < lowest || *number > highest) {
        Fail("expected a whole number from {} to {}", lowest, highest);
      }
      target = *number;
    });
  }

  template <class Target>
  void Choice(const std::string& name, const std::string& help,
              const std::vector<std::pair<std::string, Target>>& choices, Target& target) {
    std::string list;
    for (const auto& choice : choices) list += (list.empty() ? "" : "|") + choice.first;
    Option(name, list, help, [choices, list, &target](const std::string& text) {
      const auto found = std::ranges::find(choices, text, &std::pair<std::string, Target>::first);
      if (found == choices.end()) Fail("expected {}", list);
      target = found->second;
    });
  }

  void Flag(const std::string& name, const std::string& help, bool& target) {
    app_.add_flag_callback(
            name, [&target] { target = true; }, help)
        ->group(group_);
  }

 private:
  CLI::App& app_;
  std::string group_ = "Options";
};

void AddSignature(Command& command, Arguments& arguments) {
  command.Option("--signature", "NAME", "Use this entry point, with its names and order",
                 [&](const std::string& name) { arguments.selection.signature = name; });
}

void AddInputFiles(Command& command, const std::string& help, Arguments& arguments) {
  command
      .Option("INPUT", "", help,
              [&](const std::string& file) { arguments.inputs.emplace_back(file); })
      ->expected(0, -1)
      ->allow_extra_args();
}

void AddData(Command& command, Arguments& arguments, bool required = true) {
  command.Path("--data", "DATA", "A folder of images, or a .npy, .npz or IDX file", arguments.data)
      ->required(required);
  command.Integer("--samples", "Use at most N: an array's first, or spread over a folder", 1,
                  kMaxElements, arguments.preparation.samples);
}

void AddPreparation(Command& command, DataOptions& options) {
  command.Group("Preparing the data");
  command.Option("--resize", "N|HxW", "Resize the shorter side to N, then keep the centre",
                 [&](const std::string& text) { options.resize = ParseResize(text); });
  command.Option("--crop", "N|HxW|FRACTION", "Keep this much of the centre",
                 [&](const std::string& text) { options.crop = ParseCrop(text); });
  command.Flag("--bgr", "Put the channels in blue, green, red order", options.bgr);
  command.Option("--mean", "M[,M,M]", "Subtract this from the 0..255 pixels",
                 [&](const std::string& text) { options.mean = ParseNumbers(text); });
  command.Option("--std", "S[,S,S]", "Then divide by this", [&](const std::string& text) {
    options.std = ParseNumbers(text);
    if (std::ranges::count(options.std, 0.0F) > 0) Fail("cannot divide by 0");
  });
}

void AddRunning(Command& command, RunOptions& options) {
  command.Group("Running the model");
  command.Integer("--threads", "Threads to use (default: 1)", 1, kMaxThreads, options.threads);
  std::vector<std::pair<std::string, std::string>> kernels = {{"auto", "auto"}};
  for (const std::string& name : AvailableKernels()) kernels.emplace_back(name, name);
  command.Choice("--kernels", "Integer results are the same with all", kernels, options.kernels);
  command.Option("--max-memory", "SIZE", "Limit on working memory, such as 512M (default: 4GiB)",
                 [&](const std::string& text) { options.max_memory = ParseByteCount(text); });
}

void AddIoType(Command& command, IoType& io) {
  command.Choice("--io", "The type of inputs and outputs (default: float)",
                 {{"float", IoType::kFloat}, {"quantized", IoType::kInteger}}, io);
}

void AddQuantize(CLI::App& app, Arguments& arguments) {
  Command command(
      app, "quantize", "Turn a float model into an integer one",
      "  octavo quantize model.tflite --data samples.npy -o model_int8.tflite\n"
      "  octavo quantize model.tflite --data photos/ --mean 127.5 --std 127.5 -o out.tflite",
      QuantizeCommand, arguments);
  command.Path("-o,--output", "OUT", "The .tflite file to write", arguments.output)->required();
  AddData(command, arguments);

  QuantizeOptions& options = arguments.quantize;
  command.Group("The result");
  command.Choice("--weights", "The type of weights (default: int8)",
                 {{"int8", WeightType::kInt8}, {"int4", WeightType::kInt4}}, options.weights);
  command.Choice("--activations", "The type of activations (default: int8)",
                 {{"int8", ActivationType::kInt8},
                  {"uint8", ActivationType::kUint8},
                  {"int16", ActivationType::kInt16}},
                 options.activations);
  command.Flag("--per-tensor", "One scale for each weight tensor, not each channel",
               options.per_tensor);
  AddIoType(command, options.io);
  AddPreparation(command, arguments.preparation);
  AddRunning(command, arguments.run);
}

void AddConvert(CLI::App& app, Arguments& arguments) {
  Command command(app, "convert", "Turn a frozen graph into a .tflite, with any ranges it learned",
                  "  octavo convert frozen.pb -o model.tflite\n"
                  "  octavo convert with_fake_quant.pb --data samples.npy -o model_int.tflite",
                  ConvertCommand, arguments);
  command.Path("-o,--output", "OUT", "The .tflite file to write", arguments.output)->required();
  AddIoType(command, arguments.quantize.io);
  command.Group("For tensors without a learned range");
  AddData(command, arguments, false);
  AddPreparation(command, arguments.preparation);
  AddRunning(command, arguments.run);
}

void AddRun(CLI::App& app, Arguments& arguments) {
  Command command(app, "run", "Run a model on arrays or images",
                  "  octavo run model.tflite photo.jpg --labels classes.txt\n"
                  "  octavo run model.tflite a.npy b.npy -o results.npz\n"
                  "  octavo run model.tflite x.npy --fetch conv1/Relu -o layer.npz",
                  RunCommand, arguments);
  AddInputFiles(command, "One .npy file or image for each input, in order", arguments);
  command.Path("-o,--output", "OUT", "Write the results to this .npz file", arguments.output);
  command
      .Option("--fetch", "TENSOR", "Give this tensor in place of the outputs; may be repeated",
              [&](const std::string& name) { arguments.selection.fetch.push_back(name); })
      ->multi_option_policy(CLI::MultiOptionPolicy::TakeAll);
  command.Path("--labels,--class-names", "FILE", "The names of the classes, one on each line",
               arguments.class_names);
  AddSignature(command, arguments);
  AddPreparation(command, arguments.preparation);
  AddRunning(command, arguments.run);
}

void AddEval(CLI::App& app, Arguments& arguments) {
  Command command(app, "eval", "Measure a classifier's accuracy and speed",
                  "  octavo eval model.tflite --data images.npy --labels labels.npy\n"
                  "  octavo eval model.tflite --data photos/ --labels labels.csv --crop 0.875\n"
                  "  octavo eval model.tflite --data class_folders/ --class-names classes.txt",
                  EvalCommand, arguments);
  AddData(command, arguments);
  command.Option(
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

void AddBench(CLI::App& app, Arguments& arguments) {
  Command command(app, "bench", "Time a model",
                  "  octavo bench model.tflite --threads 4\n"
                  "  octavo bench model.tflite --profile",
                  BenchCommand, arguments);
  AddInputFiles(command, "Inputs, as for run (default: seeded random values)", arguments);
  command.Integer("--runs", "Runs to time (default: as many as take a second)", 1, kMaxElements,
                  arguments.bench.runs);
  command.Flag("--profile", "Time each layer too", arguments.bench.profile);
  AddSignature(command, arguments);
  AddRunning(command, arguments.run);
}

void AddInspect(CLI::App& app, Arguments& arguments) {
  Command command(app, "inspect", "Describe a model, even one that cannot run",
                  "  octavo inspect model.tflite\n"
                  "  octavo inspect model.tflite --layers",
                  InspectCommand, arguments);
  command.Flag("--layers", "List each layer, with the names that --fetch takes", arguments.layers);
  AddSignature(command, arguments);
}

}  // namespace

std::variant<Arguments, ExitStatus> ParseArguments(const std::vector<std::string>& words) {
  Arguments arguments;
  CLI::App app("Octavo quantizes neural networks, and runs them fast and exactly on CPUs.",
               "octavo");
  app.get_formatter()->column_width(28);
  app.get_formatter()->label("SUBCOMMAND", "COMMAND");
  app.set_version_flag("--version", "octavo " OCTAVO_VERSION);
  app.footer("`octavo COMMAND --help` has each command's options and examples.");
  app.require_subcommand(0, 1);
  for (const auto add : {AddQuantize, AddConvert, AddRun, AddEval, AddBench, AddInspect}) {
    add(app, arguments);
  }

  try {
    std::vector<std::string> reversed = JoinNumberLists(words);
    std::ranges::reverse(reversed);
    app.parse(reversed);
    if (arguments.command != nullptr) return arguments;
    PrintError("expected a command\n\n" + app.help());
  } catch (const CLI::CallForHelp&) {
    Print(app.help());
    return kSuccess;
  } catch (const CLI::CallForVersion& version) {
    Print(Format("{}\n", version.what()));
    return kSuccess;
  } catch (const CLI::ParseError& error) {
    const std::vector<CLI::App*> chosen = app.get_subcommands();
    PrintError(Format("{}; see `octavo {}--help`", error.what(),
                      chosen.empty() ? "" : chosen[0]->get_name() + " "));
  }
  return kBadUsage;
}

}  // namespace octavo::cli
