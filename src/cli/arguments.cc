#include "cli/arguments.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/limits.h"
#include "cli/option_values.h"
#include "formats/saving.h"

namespace octavo::cli {

void AddModel(Command& command, Arguments& arguments) {
  command.Path("MODEL", "", "A .tflite or .onnx file, or a frozen TensorFlow .pb", arguments.model)
      .Required();
  command.Flag("--json", "Print the results as JSON", arguments.json);
}

void AddModelOutput(Command& command, Arguments& arguments) {
  command
      .Path("-o,--output", "OUT", "The .tflite or .onnx file to write, or .cc for a C array",
            arguments.output)
      .Required();
  command.Text("--signature", "NAME", "Keep only this entry point, with its names and order",
               [&](const std::string& name) { arguments.selection.signature = name; });
  AddTarget(command, "Keep to what this runtime has and runs fast", arguments);
}

void AddTarget(Command& command, const std::string& help, Arguments& arguments) {
  std::vector<std::pair<std::string, Target>> targets;
  for (const Target target :
       {Target::kDefault, Target::kOnnxRuntime, Target::kLiteRt, Target::kMicro}) {
    targets.emplace_back(ToString(target), target);
  }
  command.Choice("--target", help, targets, arguments.target);
}

void AddSignature(Command& command, Arguments& arguments) {
  command.Text("--signature", "NAME", "Use this entry point, with its names and order",
               [&](const std::string& name) { arguments.selection.signature = name; });
}

void AddInputFiles(Command& command, const std::string& help, Arguments& arguments) {
  command
      .Text("INPUT", "", help,
            [&](const std::string& file) { arguments.inputs.emplace_back(file); })
      .Variadic();
}

void AddData(Command& command, Arguments& arguments, bool required) {
  command.Path("--data", "DATA", "A folder of images, or a .npy, .npz or IDX file", arguments.data)
      .Required(required);
  command.Integer("--samples", "Use at most N: an array's first, or spread over a folder", 1,
                  kMaxElements, arguments.preparation.samples);
}

void AddPreparation(Command& command, DataOptions& options) {
  command.Group("Preparing the data");
  command.Text("--resize", "N|HxW", "Resize the shorter side to N, then keep the centre",
               [&](const std::string& text) { options.resize = ParseResize(text); });
  command.Text("--crop", "N|HxW|FRACTION", "Keep this much of the centre",
               [&](const std::string& text) { options.crop = ParseCrop(text); });
  command.Flag("--letterbox", "Resize with the aspect kept, and pad with grey, as for YOLO",
               options.letterbox);
  command.Flag("--bgr", "Put the channels in blue, green, red order", options.bgr);
  command.Text("--mean", "M[,M,M]", "Subtract this from the 0..255 pixels",
               [&](const std::string& text) { options.mean = ParseNumbers(text); });
  command.Text("--std", "S[,S,S]", "Then divide by this", [&](const std::string& text) {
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
  command.Text("--max-memory", "SIZE", "Limit on working memory, such as 512M (default: 4GiB)",
               [&](const std::string& text) { options.max_memory = ParseByteCount(text); });
}

void AddIoType(Command& command, IoType& io) {
  command.Choice("--io", "The type of inputs and outputs (default: float)",
                 {{"float", IoType::kFloat}, {"quantized", IoType::kInteger}}, io);
}

void AddIoLayout(Command& command, IoLayout& layout) {
  command.Choice("--io-layout", "nhwc makes NCHW inputs and outputs NHWC (default: keep)",
                 {{"keep", IoLayout::kKeep}, {"nhwc", IoLayout::kNhwc}}, layout);
}

void AddResultForm(Command& command, QuantizeOptions& options) {
  command.Group("The result");
  command.Choice("--weights", "The type of weights (default: int8)",
                 {{"int8", WeightType::kInt8}, {"int4", WeightType::kInt4}}, options.weights);
  command.Choice("--activations",
                 "The type of activations (default: auto, which is int8 or more as needed)",
                 {{"auto", ActivationType::kAuto},
                  {"int8", ActivationType::kInt8},
                  {"uint8", ActivationType::kUint8},
                  {"int16", ActivationType::kInt16}},
                 options.activations);
  command.Flag("--per-tensor", "One scale for each weight tensor, not each channel",
               options.per_tensor);
  AddIoType(command, options.io);
  AddIoLayout(command, options.io_layout);
}

}  // namespace octavo::cli
