#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "cli/command_line.h"
#include "octavo/data.h"
#include "octavo/quantize.h"
#include "octavo/session.h"

// The arguments that several commands take, and their options.
namespace octavo::cli {

struct Arguments {
  std::filesystem::path model;
  std::filesystem::path data;
  std::vector<std::filesystem::path> inputs;
  std::filesystem::path output;
  bool json = false;
  Target target = Target::kDefault;

  DataOptions preparation;
  RunOptions run;
  Selection selection;
};

void AddModel(Command& command, Arguments& arguments);
void AddModelOutput(Command& command, Arguments& arguments);
void AddTarget(Command& command, const std::string& help, Arguments& arguments);
void AddSignature(Command& command, Arguments& arguments);
void AddInputFiles(Command& command, const std::string& help, Arguments& arguments);
void AddData(Command& command, Arguments& arguments, bool required = true);
void AddPreparation(Command& command, DataOptions& options);
void AddRunning(Command& command, RunOptions& options);
void AddIoType(Command& command, IoType& io);
void AddIoLayout(Command& command, IoLayout& layout);
// The types and layout of a quantized model.
void AddResultForm(Command& command, QuantizeOptions& options);

}  // namespace octavo::cli
