#pragma once

#include <cstddef>
#include <vector>

#include "base/bytes.h"

// Tools that add metadata to a model append its label files and the like as a zip archive. The
// archive's directory holds offsets from the start of the file, so it cannot simply be copied.
namespace octavo::tflite {

// The archive at the end of the file, or nothing if there is no sound one.
SharedBytes FindAppendedZip(const SharedBytes& file);

// Appends what FindAppendedZip gave, and corrects the offsets.
void AppendZip(const SharedBytes& zip, std::vector<std::byte>& file);

}  // namespace octavo::tflite
