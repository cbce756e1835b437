#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string>
#include <vector>

#include "base/bytes.h"
#include "formats/tflite/schema_generated.h"

namespace octavo::tflite {

// A list that the file may leave out is read as an empty one.
template <class T>
uint32_t Count(const flatbuffers::Vector<T>* list) {
  return list == nullptr ? 0 : list->size();
}

// A verified file, and the means to copy from it.
//
// Any number of tables may point to one name or list, so a small file could make a reader copy
// without end. Every copy is therefore charged to an allowance in proportion to the file's size.
class Source {
 public:
  explicit Source(const SharedBytes& file);

  const wire::File& root() const { return *root_; }
  // For the parts that the schema leaves opaque.
  const flatbuffers::Verifier& verifier() const { return verifier_; }
  // Throws that the file is damaged unless `sound`.
  static void Require(bool sound);

  SharedBytes Blob(uint32_t index) const;
  // Either `bytes`, or the range after the flatbuffer that stands in for them.
  SharedBytes Bytes(const flatbuffers::Vector<uint8_t>* bytes, uint64_t offset,
                    uint64_t size) const;

  void Charge(uint64_t bytes);
  std::string Copy(const flatbuffers::String* text);

  // The verifier does not check that 64-bit elements are aligned, so they are copied as bytes.
  template <class T>
  std::vector<T> Copy(const flatbuffers::Vector<T>* list) {
    Charge(Count(list) * sizeof(T));
    std::vector<T> copy(Count(list));
    if (!copy.empty()) std::memcpy(copy.data(), list->Data(), copy.size() * sizeof(T));
    return copy;
  }

 private:
  SharedBytes file_;
  flatbuffers::Verifier verifier_;
  const wire::File* root_ = nullptr;
  uint64_t allowance_;
};

}  // namespace octavo::tflite
