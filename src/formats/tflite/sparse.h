#pragma once

#include "formats/tflite/source.h"
#include "graph/graph.h"

// Constants of which a file lists only the elements that are not zero.
namespace octavo::tflite {

// All the elements, given the listed ones.
SharedBytes Densified(const wire::Sparsity& sparsity, const SharedBytes& listed,
                      const TensorType& type, Source& source);

// Whether a constant takes clearly fewer bytes in that way.
bool IsWorthSparse(const Value& constant);

struct SparseConstant {
  flatbuffers::Offset<wire::Sparsity> sparsity;
  SharedBytes listed;
};
SparseConstant WriteSparse(const Value& constant, flatbuffers::FlatBufferBuilder& builder);

}  // namespace octavo::tflite
