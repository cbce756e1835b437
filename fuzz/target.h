#pragma once

#include <cstddef>
#include <filesystem>

#include "base/bytes.h"
#include "base/function_ref.h"
#include "graph/module.h"

namespace octavo::fuzz {

// Each target defines this. It may throw Error, and any other way to fail is a finding.
void Exercise(const SharedBytes& input);

// Runs `work`, and goes on if it refuses its input.
void Attempt(FunctionRef<void()> work);

// A file in memory that holds `input` until the next call.
std::filesystem::path AsFile(const SharedBytes& input);

// Does all that can be done with a reader's result, short of running it.
void UseModule(Module module);

}  // namespace octavo::fuzz
