#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string_view>

#include "graph/graph.h"
#include "kernels/kernel_set.h"
#include "ops/call.h"

// A batch is trained in shards, each of which is one set of the graph's inputs. A tensor belongs to
// a shard if it depends on those. Any other, such as folded weights, is computed once for all.
namespace octavo::gradients {

// A Call with gradients. Every tensor has its type in the graph, so it is that of one shard.
class Frame : public Call {
 public:
  Frame(const Call& call, std::span<float* const> input_gradients,
        std::span<float* const> output_gradients, std::span<const float> summaries, int64_t shards)
      : Call(call),
        input_gradients_(input_gradients),
        output_gradients_(output_gradients),
        summaries_(summaries),
        shards_(shards) {}

  // Null for an operand that is left out.
  const float* In(size_t index) const {
    return Has(index) ? reinterpret_cast<const float*>(Input(index).data) : nullptr;
  }
  float* Out(size_t index = 0) const { return reinterpret_cast<float*>(Output(index).data); }

  // What Backward adds an operand's gradient to. Null if nothing needs it.
  float* InGradient(size_t index) const { return Has(index) ? input_gradients_[index] : nullptr; }
  // Null for a result that no output depends on. Backward may overwrite it, unless the operation
  // has a summary.
  float* OutGradient(size_t index = 0) const { return output_gradients_[index]; }

  // For an operation with a summary: how many shards it spans, and their summaries one after the
  // other. If no operand belongs to a shard, there is one.
  int64_t shards() const { return shards_; }
  std::span<const float> summaries() const { return summaries_; }

 private:
  std::span<float* const> input_gradients_;
  std::span<float* const> output_gradients_;
  std::span<const float> summaries_;
  int64_t shards_;
};

// Where an operation is made. The graph has its final shapes, and its variables have no data.
struct Site {
  const Graph& graph;
  const Node& node;
  const kernels::KernelSet& kernels;

  const Value& input(size_t index) const { return graph.values[node.inputs[index]]; }
  const Shape& input_shape(size_t index) const { return input(index).type.shape; }
  const Shape& output_shape(size_t index = 0) const {
    return graph.values[node.outputs[index]].type.shape;
  }
};

// How one node runs in training. Each call is on one thread, and shards make calls side by side.
class Operation {
 public:
  explicit Operation(const Site& site) : node_(site.node), kernels_(site.kernels) {}
  virtual ~Operation() = default;

  // By default, the operator's reference.
  virtual void Forward(const Frame& frame) const;
  // Called only if a result has a gradient and an operand needs one.
  virtual void Backward(const Frame& /*frame*/) const {}
  virtual void Summarize(const Frame& /*frame*/, std::span<float> /*summary*/) const {}

  // Bit i is set if no gradient flows to operand i.
  uint32_t opaque_operands = 0;
  // Bit i is set if operand i is state that Forward changes, through Call::State. Other nodes see
  // the change in the next step. Such a node has a summary, or no operand that belongs to a shard.
  uint32_t changed_operands = 0;
  // Above 0 for an operation on the whole batch, such as its extremes or moments. Summarize then
  // reduces each shard to so many floats, which start as zeros. Forward is called once, with the
  // summaries and without the shards' data, and all shards share its results. Backward is called
  // for each shard.
  int64_t summary_size = 0;

 protected:
  const Node& node() const { return node_; }
  const kernels::KernelSet& kernels() const { return kernels_; }
  const kernels::TrainingKernels& training() const { return kernels_.training; }

 private:
  const Node& node_;
  const kernels::KernelSet& kernels_;
};

// An operator without a rule runs its reference, and is an error if a gradient has to pass it.
struct Rule {
  const OpDef* op;
  std::unique_ptr<Operation> (*make)(const Site&);
};

template <class Kind>
std::unique_ptr<Operation> Make(const Site& site) {
  return std::make_unique<Kind>(site);
}

// Null if the operator has none.
const Rule* FindRule(const OpDef& op);

// The set that RunOptions::kernels names. Training has no reference loops, so "reference" gives the
// portable set.
const kernels::KernelSet& TrainingKernelSet(std::string_view name);

}  // namespace octavo::gradients
