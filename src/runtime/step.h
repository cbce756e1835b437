#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "base/arithmetic.h"
#include "base/bytes.h"
#include "base/thread_pool.h"
#include "graph/graph.h"
#include "ops/call.h"

namespace octavo {

// Everything that changes during a run. It belongs to whoever runs the program.
struct Workspace {
  Workspace(int threads, uint64_t limit)
      : max_memory(limit), pool(threads), reference_scratch(limit) {}

  template <class T = std::byte>
  const T* Read(ValueId id) const {
    return reinterpret_cast<const T*>(tensors[id]);
  }
  template <class T = std::byte>
  T* Write(ValueId id) const {
    return reinterpret_cast<T*>(const_cast<std::byte*>(tensors[id]));
  }
  // At least Step::scratch_bytes, starting on a cache line.
  std::byte* Scratch(int thread) const { return scratch.data() + thread * scratch_stride; }
  // For a step that learns only during the run how much it needs.
  void GrowScratch(size_t bytes) {
    scratch_stride = std::max<size_t>(scratch_stride, RoundUp(bytes, kCacheLine));
    const size_t total = scratch_stride * pool.size();
    if (total > scratch.size()) scratch = AlignedBuffer(total);
  }

  // ThreadPool::Run, or a plain loop if the step was planned for one thread.
  void ForEach(int64_t count, int64_t threads, ThreadPool::Task task) {
    if (threads > 1) return pool.Run(count, task);
    for (int64_t index = 0; index < count; ++index) task(index, 0);
  }

  uint64_t max_memory;
  ThreadPool pool;
  // Where each value's elements are, by id.
  std::vector<const std::byte*> tensors;
  AlignedBuffer scratch;
  size_t scratch_stride = 0;

  ScratchPool reference_scratch;
  std::vector<Operand> operands;
  std::vector<Result> results;
};

// Handing work to another thread and moving its data there takes about a microsecond.
inline int64_t ThreadsWorthUsing(int64_t threads, double cycles) {
  constexpr double kCyclesPerThread = 6000;
  return static_cast<int64_t>(std::clamp<double>(cycles / kCyclesPerThread, 1, threads));
}

// A few tasks each, so that threads can make up for one that is held up.
inline int64_t TasksFor(int64_t threads) { return threads == 1 ? 1 : 4 * threads; }

// One unit of a program: a node, and any that were fused into it, ready to run.
class Step {
 public:
  virtual ~Step() = default;

  virtual void Run(Workspace& workspace) const = 0;

  // The node whose results this step writes.
  const Node* node = nullptr;
  // The nodes before it that this step also stands for, in the order they would have run.
  std::vector<const Node*> fused;
  // What it reads during a run. Packed weights are not among these.
  std::vector<ValueId> inputs;
  size_t scratch_bytes = 0;

  std::string kernel;
  int64_t multiply_adds = 0;
};

}  // namespace octavo
