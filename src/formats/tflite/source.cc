#include "formats/tflite/source.h"

#include <algorithm>

#include "base/error.h"
#include "base/limits.h"
#include "graph/validate.h"

namespace octavo::tflite {
namespace {

const uint8_t* Start(const SharedBytes& file) {
  return reinterpret_cast<const uint8_t*>(file.data());
}

flatbuffers::Verifier MakeVerifier(const SharedBytes& file) {
  constexpr flatbuffers::uoffset_t kMaxDepth = 8;
  // A tensor takes three tables, and a node two.
  constexpr flatbuffers::uoffset_t kMaxTables = 6 * kMaxOperatorsOrTensors;
  return {Start(file), std::min<size_t>(file.size(), FLATBUFFERS_MAX_BUFFER_SIZE - 1), kMaxDepth,
          kMaxTables};
}

}  // namespace

Source::Source(const SharedBytes& file)
    : file_(file.Aligned(sizeof(uint64_t))),
      verifier_(MakeVerifier(file_)),
      allowance_(4 * uint64_t{file.size()} + (uint64_t{64} << 20)) {
  Require(wire::VerifyFileBuffer(verifier_));
  root_ = wire::GetFile(file_.data());
}

void Source::Require(bool sound) {
  if (!sound) {
    Fail(
        "the file is truncated or damaged: its tables point outside it. Copy or download it again");
  }
}

SharedBytes Source::Blob(uint32_t index) const {
  if (index == 0 && Count(root_->blobs()) == 0) return {};
  RequireIndex(index, Count(root_->blobs()), "buffer");
  const wire::Blob& blob = *root_->blobs()->Get(index);
  return Bytes(blob.bytes(), blob.offset(), blob.size());
}

SharedBytes Source::Bytes(const flatbuffers::Vector<uint8_t>* bytes, uint64_t offset,
                          uint64_t size) const {
  if (Count(bytes) > 0) return file_.Slice(bytes->Data() - Start(file_), bytes->size());
  // Converters leave an offset of 1 where there is no data.
  return offset > 1 ? file_.Slice(offset, size) : SharedBytes();
}

void Source::Charge(uint64_t bytes) {
  if (bytes > allowance_) {
    Fail(
        "the file is damaged: it refers to the same data so often that a copy would exceed the "
        "limit on memory");
  }
  allowance_ -= bytes;
}

std::string Source::Copy(const flatbuffers::String* text) {
  Charge(Count(text));
  return text == nullptr ? "" : text->str();
}

}  // namespace octavo::tflite
