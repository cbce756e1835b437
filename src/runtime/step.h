#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "base/bytes.h"
#include "base/thread_pool.h"
#include "graph/graph.h"
#include "ops/call.h"

namespace octavo {

// Everything that changes during a run. It belongs to whoever runs the program.
struct Workspace {
  Workspace(int threads, uint64_t max_memory) : pool(threads), reference_scratch(max_memory) {}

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

  ThreadPool pool;
  // Where each value's elements are, by id.
  std::vector<const std::byte*> tensors;
  AlignedBuffer scratch;
  size_t scratch_stride = 0;

  ScratchPool reference_scratch;
  std::vector<Operand> operands;
  std::vector<Result> results;
};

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
