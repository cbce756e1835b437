#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "formats/onnx/read/messages.h"
#include "graph/graph.h"

namespace octavo::onnx {

// What a caller passes or gets for an input or an output of this type.
DataType PortType(ElementType type);

// Describes a graph's inputs and outputs as the file declares them, and chooses a default for each
// size that it leaves open.
class PortReader {
 public:
  // The type is kUnsupported unless Octavo computes on that very type.
  Value Read(const StoredPort& port);

 private:
  std::map<std::string, int64_t> named_sizes_;
};

}  // namespace octavo::onnx
