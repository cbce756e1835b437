#pragma once

#include <cstddef>
#include <vector>

#include "graph/module.h"

namespace octavo::tflite {

// A .tflite file, with each operator at the lowest version that fits it.
std::vector<std::byte> Write(const Module& module);

}  // namespace octavo::tflite
