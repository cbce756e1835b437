#pragma once

#include <any>
#include <string>

#include "formats/tflite/mapping.h"
#include "formats/tflite/source.h"

namespace octavo::tflite {

// Sets `attributes`. Returns what Octavo lacks to follow the options, or else nothing.
std::string ReadOptions(const Mapping& mapping, const wire::Node& stored, const NodeView& view,
                        Source& source, std::any& attributes);

}  // namespace octavo::tflite
