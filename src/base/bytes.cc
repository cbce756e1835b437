#include "base/bytes.h"

#include <cstdint>
#include <cstdlib>

#include "base/error.h"

namespace octavo {

SharedBytes SharedBytes::Slice(size_t offset, size_t size) const {
  if (offset > bytes_.size() || size > bytes_.size() - offset) {
    Fail("{} bytes at offset {} reach past the end, at {}: the file is truncated or damaged", size,
         offset, bytes_.size());
  }
  return {owner_, bytes_.subspan(offset, size)};
}

SharedBytes SharedBytes::Aligned(size_t alignment) const {
  if (alignment <= 1 || reinterpret_cast<uintptr_t>(data()) % alignment == 0) return *this;
  return SharedBytes(std::vector(bytes_.begin(), bytes_.end()));
}

// calloc leaves the zeroing of large blocks to the first touch of each page.
AlignedBuffer::AlignedBuffer(size_t size)
    : memory_(std::calloc(size + kCacheLine, 1)), size_(size) {
  if (!memory_) Fail("out of memory: {} more could not be allocated", FormatBytes(size));
  void* start = memory_.get();
  size_t space = size + kCacheLine;
  data_ = static_cast<std::byte*>(std::align(kCacheLine, size, start, space));
}

void AlignedBuffer::Free::operator()(void* memory) const { std::free(memory); }

}  // namespace octavo
