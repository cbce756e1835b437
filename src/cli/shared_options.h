#pragma once

#include <filesystem>
#include <string>

#include "base/limits.h"
#include "cli/command_line.h"
#include "octavo/quantize.h"

// The options that finetune has in common with quantize and with eval.
namespace octavo::cli {

void AddLayerPrecisions(Command& command, QuantizeOptions& options);
void AddSeed(Command& command, QuantizeOptions& options);

template <class Options>
void AddLabels(Command& command, const std::string& help, Options& options) {
  command.Text("--labels", "LABELS", help,
               [&](const std::string& file) { options.labels = std::filesystem::path(file); });
  command.Path("--class-names", "FILE", "The model's classes, for labels that are names",
               options.class_names);
  command.Integer("--label-offset", "Add N to each label (default: 1 if class 0 is background)",
                  -kMaxElements, kMaxElements, options.label_offset);
}

}  // namespace octavo::cli
