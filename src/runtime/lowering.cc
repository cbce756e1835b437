#include "runtime/lowering.h"

#include <algorithm>

#include "base/error.h"
#include "ops/type_set.h"

namespace octavo {

void MemoryBudget::Require(uint64_t bytes) const {
  if (bytes > limit_ - spent_) {
    Fail("at least {} of working memory is needed, which exceeds the limit of {} (--max-memory)",
         FormatBytes(spent_ + bytes), FormatBytes(limit_));
  }
}

void MemoryBudget::Spend(uint64_t bytes) {
  Require(bytes);
  spent_ += bytes;
}

Lowering::Lowering(const Graph& graph, const kernels::KernelSet& kernels, int threads,
                   MemoryBudget& budget)
    : graph_(graph),
      kernels_(kernels),
      threads_(threads),
      budget_(budget),
      readers_(CountReaders(graph)),
      producers_(graph.values.size()) {
  for (const Node& node : graph.nodes) {
    for (const ValueId id : node.outputs) producers_[id] = &node;
  }
}

const Node* Lowering::Fusible(ValueId id) const {
  const Node* producer = producers_[id];
  if (producer == nullptr || readers_[id] != 1) return nullptr;
  // A fused node runs later than it would have, and state may change in between.
  const auto is_state = [&](ValueId input) { return input != kAbsent && value(input).is_state; };
  return std::ranges::any_of(producer->inputs, is_state) ? nullptr : producer;
}

AlignedBuffer Lowering::Allocate(uint64_t bytes) const {
  budget_.Spend(bytes);
  return AlignedBuffer(bytes);
}

std::vector<int64_t> Lowering::Integers(ValueId id) const {
  std::vector<int64_t> integers;
  Dispatch<kIndices>(type(id).dtype, [&]<class T>() {
    integers.assign(value(id).values<T>().begin(), value(id).values<T>().end());
  });
  return integers;
}

}  // namespace octavo
