#pragma once

#include "base/bytes.h"
#include "formats/external_files.h"
#include "graph/module.h"

namespace octavo {

// Recognizes the format from the content, and reads it. Every index, size, scale and buffer is
// checked, and nodes are in order; what each operator asks of its operands is left to Specialize.
// Errors give the cause alone, and the caller adds the file's name.
Module ReadModel(const SharedBytes& file, const ExternalFiles& external = {});

}  // namespace octavo
