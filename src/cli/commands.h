#pragma once

#include <array>

#include "cli/command_line.h"

namespace octavo::cli {

void AddQuantize(CLI::App& program);
void AddFinetune(CLI::App& program);
void AddConvert(CLI::App& program);
void AddRun(CLI::App& program);
void AddEval(CLI::App& program);
void AddCompare(CLI::App& program);
void AddBench(CLI::App& program);
void AddInspect(CLI::App& program);

// In the order of the help.
inline constexpr std::array kCommands = {AddQuantize, AddFinetune, AddConvert, AddRun,
                                         AddEval,     AddCompare,  AddBench,   AddInspect};

}  // namespace octavo::cli
