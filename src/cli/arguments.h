#pragma once

#include <filesystem>
#include <string>
#include <variant>
#include <vector>

#include "octavo/bench.h"
#include "octavo/data.h"
#include "octavo/evaluate.h"
#include "octavo/quantize.h"
#include "octavo/session.h"

namespace octavo::cli {

enum ExitStatus { kSuccess = 0, kFailure = 1, kBadUsage = 2 };

struct Arguments {
  void (*command)(const Arguments&) = nullptr;

  std::filesystem::path model;
  std::filesystem::path data;
  std::vector<std::filesystem::path> inputs;
  std::filesystem::path output;
  std::filesystem::path class_names;
  bool json = false;
  bool layers = false;

  DataOptions preparation;
  RunOptions run;
  Selection selection;
  QuantizeOptions quantize;
  EvaluateOptions evaluate;
  BenchOptions bench;
};

// Gives a status in place of arguments once it has printed help, the version or a usage error.
std::variant<Arguments, ExitStatus> ParseArguments(const std::vector<std::string>& words);

}  // namespace octavo::cli
