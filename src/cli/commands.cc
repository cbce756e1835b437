#include "cli/commands.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <system_error>

#include "api/views.h"
#include "base/error.h"
#include "cli/console.h"
#include "data/text.h"
#include "octavo/convert.h"
#include "octavo/inspect.h"
#include "summary/json.h"
#include "summary/text.h"

namespace octavo::cli {
namespace {

namespace fs = std::filesystem;

constexpr int64_t kComparedSamples = 200;

template <class Result>
void Report(const Result& result, const Arguments& arguments) {
  Print(arguments.json ? summary::ToJson(result) : summary::ToText(result));
}

// Calls `work` with `options` and a progress bar, which is gone before anything else is printed.
template <class Options, class Work>
auto WithProgress(Options options, const Work& work) {
  ProgressBar bar;
  options.progress = bar.callback();
  return work(options);
}

// Finds before the work what would only stop it at the end.
void CheckOutputPath(const Arguments& arguments, std::string_view extension) {
  const fs::path& output = arguments.output;
  InContext(output.string(), [&] {
    std::error_code absent;
    if (fs::is_directory(output, absent)) Fail("this is a folder; -o takes the name of a file");
    if (data::Lowercase(output.extension().string()) != extension) {
      Fail("the extension chooses the format, and must be {}", extension);
    }
    std::vector<fs::path> sources = arguments.inputs;
    sources.insert(sources.end(), {arguments.model, arguments.data});
    for (const fs::path& source : sources) {
      if (fs::equivalent(source, output, absent))
        Fail("this file is an input; choose another name");
    }
    if (access((output.parent_path() / ".").c_str(), W_OK) != 0) {
      Fail("cannot write in this folder: {}", std::generic_category().message(errno));
    }
  });
}

// Reloads the written file, so that the figures are those that its users will get.
summary::Comparison CompareWritten(const Model& original, const Arguments& arguments) {
  DataOptions few = arguments.preparation;
  few.samples = std::min(few.samples.value_or(kComparedSamples), kComparedSamples);
  Dataset samples(arguments.data, original.inputs(), few);
  ProgressBar bar;
  return summary::Compare(original, Model::Load(arguments.output), samples, arguments.run,
                          bar.callback());
}

}  // namespace

void QuantizeCommand(const Arguments& arguments) {
  CheckOutputPath(arguments, ".tflite");
  const Model model = Model::Load(arguments.model);
  Dataset samples(arguments.data, model.inputs(), arguments.preparation);
  const QuantizeResult result = WithProgress(arguments.quantize, [&](QuantizeOptions& options) {
    options.run = arguments.run;
    return Quantize(model, samples, options);
  });
  result.model.Save(arguments.output);

  summary::Quantization report{.path = arguments.output.string(),
                               .calibration_samples = samples.samples_read(),
                               .float_bytes = fs::file_size(arguments.model),
                               .quantized_bytes = fs::file_size(arguments.output),
                               .comparison = CompareWritten(model, arguments),
                               .float_layers = result.float_layers,
                               .warnings = samples.warnings()};
  report.warnings.insert(report.warnings.end(), result.warnings.begin(), result.warnings.end());
  Report(report, arguments);
  PrintWarnings(report.warnings);
}

void ConvertCommand(const Arguments& arguments) {
  CheckOutputPath(arguments, ".tflite");
  const Model model = Model::Load(arguments.model);
  const ConvertOptions settings{.io = arguments.quantize.io, .run = arguments.run};
  const ConvertResult result = WithProgress(settings, [&](const ConvertOptions& options) {
    if (arguments.data.empty()) return Convert(model, options);
    Dataset samples(arguments.data, model.inputs(), arguments.preparation);
    ConvertResult converted = Convert(model, samples, options);
    for (const std::string& warning : samples.warnings()) converted.warnings.push_back(warning);
    return converted;
  });
  result.model.Save(arguments.output);
  Report(summary::Conversion{arguments.output.string(), fs::file_size(arguments.output), result},
         arguments);
  PrintWarnings(result.warnings);
}

void RunCommand(const Arguments& arguments) {
  const bool writes = !arguments.output.empty();
  if (writes) CheckOutputPath(arguments, ".npz");
  Session session(Model::Load(arguments.model), arguments.run, arguments.selection);
  const std::vector<Tensor> inputs =
      ReadInputs(arguments.inputs, session.inputs(), arguments.preparation);
  const std::span<const TensorView> results = session.Run(ViewsOf(inputs));

  if (!writes || arguments.json || !arguments.class_names.empty()) {
    Report(summary::SummarizeRun(session.outputs(), results, arguments.class_names), arguments);
  }
  if (writes) WriteNpz(arguments.output, session.outputs(), results);
}

void EvalCommand(const Arguments& arguments) {
  Session session(Model::Load(arguments.model), arguments.run, arguments.selection);
  Dataset samples(arguments.data, session.inputs(), arguments.preparation);
  const Evaluation result = WithProgress(arguments.evaluate, [&](const EvaluateOptions& options) {
    return Evaluate(session, samples, options);
  });
  Report(result, arguments);
  PrintWarnings(result.warnings);
}

void BenchCommand(const Arguments& arguments) {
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

void InspectCommand(const Arguments& arguments) {
  const Inspection result = Inspect(Model::Load(arguments.model), arguments.selection.signature);
  const uint64_t bytes = fs::file_size(arguments.model);
  Print(arguments.json ? summary::ToJson(result, bytes)
                       : summary::ToText(result, bytes, arguments.layers));
}

}  // namespace octavo::cli
