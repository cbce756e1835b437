#include "ops/call.h"

#include <algorithm>

#include "base/error.h"

namespace octavo {

std::byte* ScratchPool::Take(uint64_t size) {
  if (taken_ == blocks_.size()) blocks_.emplace_back();
  AlignedBuffer& block = blocks_[taken_++];
  if (size <= block.size()) {
    std::fill_n(block.data(), size, std::byte{0});
    return block.data();
  }
  const uint64_t growth = size - block.size();
  if (growth > limit_ - held_) {
    Fail("it needs {} of temporary memory, which exceeds the limit on working memory",
         FormatBytes(size));
  }
  block = AlignedBuffer(size);
  held_ += growth;
  return block.data();
}

}  // namespace octavo
