#pragma once

#include <vector>

#include "formats/tflite/mapping.h"
#include "formats/tflite/schema_generated.h"

namespace octavo::tflite {

struct WrittenOptions {
  flatbuffers::Offset<wire::Opaque> table;
  flatbuffers::Offset<flatbuffers::Vector<uint8_t>> custom;
  // The caller stores these as tensors.
  std::vector<TensorType> intermediates;
};

WrittenOptions WriteOptions(const Mapping& mapping, const NodeView& view,
                            flatbuffers::FlatBufferBuilder& builder);

}  // namespace octavo::tflite
