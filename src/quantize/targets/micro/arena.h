#pragma once

#include <cstdint>

#include "graph/module.h"

namespace octavo::quantize::micro {

// The tensor arena that tflite-micro's reference kernels need for a file, with 64-bit pointers.
// Smaller pointers need a little less.
uint64_t ArenaBytes(const Module& file);

}  // namespace octavo::quantize::micro
