#pragma once

#include "cli/arguments.h"

namespace octavo::cli {

void QuantizeCommand(const Arguments& arguments);
void ConvertCommand(const Arguments& arguments);
void RunCommand(const Arguments& arguments);
void EvalCommand(const Arguments& arguments);
void BenchCommand(const Arguments& arguments);
void InspectCommand(const Arguments& arguments);

}  // namespace octavo::cli
