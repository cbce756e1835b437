#pragma once

#include <cstddef>
#include <span>

#include "base/bytes.h"
#include "graph/module.h"

namespace octavo::tflite {

bool HasIdentifier(std::span<const std::byte> file);

// Constants are slices of `file` wherever they can be. The result is not validated yet.
Module Read(const SharedBytes& file);

}  // namespace octavo::tflite
