#include "quantize/targets/micro/arena.h"

#include <algorithm>
#include <functional>
#include <vector>

#include "graph/bodies.h"
#include "ops/control/variable.h"
#include "ops/elementwise/binary.h"
#include "ops/kinds.h"
#include "ops/layers/batch_matmul.h"
#include "ops/layers/detection.h"
#include "ops/movement/pad.h"
#include "ops/recurrent/lstm.h"
#include "ops/recurrent/svdf.h"
#include "ops/reduction/reduction.h"
#include "ops/reduction/softmax.h"
#include "passes/fuse.h"
#include "quantize/targets/micro/operators.h"

// The arena has two ends. One holds what lasts: a record for each tensor and node, and the kernels'
// state. The other holds tensors and scratch, which take turns, and before that the work of
// loading.
namespace octavo::quantize::micro {
namespace {

// The sizes of tflite-micro's own records.
constexpr uint64_t kAllocatorBytes = 640;
constexpr uint64_t kTensorBytes = 24;
constexpr uint64_t kPortBytes = 112;
constexpr uint64_t kNodeBytes = 64;
constexpr uint64_t kScratchHandleBytes = 8;
constexpr uint64_t kPlanningBytes = 80;
constexpr uint64_t kPreparingBytes = 512;

// Placing takes time with the square of their number. More than these all get room of their own.
constexpr size_t kMostPlacedBuffers = 20'000;

struct Buffer {
  uint64_t bytes = 0;
  // The inputs are there at time 0, and node i runs at i + 1.
  int64_t first = -1;
  int64_t last = -1;
  uint64_t offset = 0;
};

uint64_t Aligned(uint64_t bytes) { return (bytes + 15) / 16 * 16; }

// As its planner does: the largest first and the later of equals, each in the lowest gap.
uint64_t Place(std::vector<Buffer> buffers) {
  uint64_t end = 0;
  if (buffers.size() > kMostPlacedBuffers) {
    for (const Buffer& buffer : buffers) end += buffer.bytes;
    return end;
  }
  std::ranges::reverse(buffers);
  std::ranges::stable_sort(buffers, std::greater(), &Buffer::bytes);
  std::vector<Buffer> placed;
  for (Buffer& buffer : buffers) {
    for (const Buffer& other : placed) {
      if (other.first > buffer.last || other.last < buffer.first) continue;
      if (other.offset >= buffer.offset + buffer.bytes) break;
      buffer.offset = std::max(buffer.offset, other.offset + other.bytes);
    }
    placed.insert(std::ranges::upper_bound(placed, buffer.offset, {}, &Buffer::offset), buffer);
    end = std::max(end, buffer.offset + buffer.bytes);
  }
  return end;
}

class Needs {
 public:
  void Add(const Graph& graph) {
    graph_ = &graph;
    buffers_.assign(graph.values.size(), {});
    for (const ValueId id : graph.inputs) Use(id, 0);
    for (size_t index = 0; index < graph.nodes.size(); ++index)
      AddNode(graph.nodes[index], static_cast<int64_t>(index) + 1);
    for (const ValueId id : graph.outputs) Use(id, std::ssize(graph.nodes));
    for (size_t id = 0; id < graph.values.size(); ++id) {
      const Value& value = graph.values[id];
      const uint64_t bytes = value.is_constant() ? 0 : Aligned(Bytes(value));
      (value.is_state ? lasting_ : buffers_[id].bytes) += bytes;
    }
    lasting_ += graph.values.size() * kTensorBytes +
                (graph.inputs.size() + graph.outputs.size()) * kPortBytes;
    planning_ += buffers_.size() * kPlanningBytes;
    std::erase_if(buffers_, [](const Buffer& buffer) { return buffer.bytes == 0; });
    placed_ += Place(buffers_);
  }

  uint64_t total() const {
    const uint64_t loading =
        kPreparingBytes + scratch_requests_ * 16 + std::max(planning_, preparing_);
    return Aligned(lasting_ + std::max(placed_, loading));
  }

 private:
  static uint64_t Count(const Value& value) { return value.DefaultShape().count(); }
  static uint64_t Bytes(const Value& value) {
    return Count(value) *
           (value.type.dtype == DataType::kUnsupported ? 8 : SizeOf(value.type.dtype));
  }

  void Use(ValueId id, int64_t time) {
    Buffer& buffer = buffers_[id];
    if (buffer.first < 0) buffer.first = time;
    buffer.last = time;
  }

  void Scratch(uint64_t bytes, int64_t time) {
    buffers_.push_back({Aligned(bytes), time, time});
    lasting_ += kScratchHandleBytes;
    ++scratch_requests_;
  }

  void AddNode(const Node& node, int64_t time) {
    uint64_t preparing = 0;
    for (const std::vector<ValueId>* ids : {&node.inputs, &node.outputs}) {
      for (const ValueId id : *ids) {
        if (id == kAbsent) continue;
        Use(id, time);
        preparing += 2 * (kPortBytes + 4 * graph_->values[id].type.quantization.scales.size());
      }
    }
    preparing_ = std::max(preparing_, preparing);
    lasting_ += kNodeBytes + FindKernel(NameInFile(node))->state_bytes;
    if (node.has_input(0) && !node.outputs.empty()) AddKernel(node, time);
  }

  // What depends on the sizes.
  void AddKernel(const Node& node, int64_t time) {
    const Value& input = graph_->values[node.inputs[0]];
    const Value& second = graph_->values[node.inputs[node.has_input(1) ? 1 : 0]];
    const Value& result = graph_->values[node.outputs[0]];
    const DataType type = input.type.dtype;
    const uint64_t axes = input.type.shape.rank();
    if (node.op->scales == ScaleRule::kWeighted) {
      const Shape shape = second.DefaultShape();
      if (ChannelAxis(node) < shape.rank() &&
          (shape.rank() == 4 || second.type.quantization.per_channel()))
        lasting_ += 2 * Aligned(4 * shape[ChannelAxis(node)]);
      if (second.type.quantization.four_bit) Scratch(Count(second), time);
      if (node.op->has(Trait::kScatters) && type != DataType::kFloat32) {
        Scratch(Count(result) * (type == DataType::kInt16 ? 8 : 4), time);
        if (type == DataType::kInt16 && shape.rank() > 0) lasting_ += Aligned(8 * shape[0]);
      }
    } else if (node.op == &ops::kBatchMatMul) {
      if (node.get<ops::BatchMatMul>().transpose_left) lasting_ += Aligned(Bytes(input)) + 48;
      if (!node.get<ops::BatchMatMul>().transpose_right) lasting_ += Aligned(Bytes(second)) + 48;
    } else if (IsReduction(node) || node.op == &ops::kMirrorPad) {
      const bool sums = node.op == &ops::kMean || node.op == &ops::kSum;
      if (sums && type != DataType::kFloat32) Scratch(4 * Count(result), time);
      Scratch(4 * axes, time);
      Scratch(4 * (IsReduction(node) ? Count(second) : axes), time);
    } else if (node.op == &ops::kSoftmax && type == DataType::kInt16) {
      lasting_ += 2 * Aligned(513 * sizeof(int16_t));
    } else if (node.op == &ops::kSvdf && axes == 2 && second.type.shape.rank() == 2) {
      for (int part = 0; part < 2; ++part)
        Scratch(4 * input.DefaultShape()[0] * second.DefaultShape()[0], time);
    } else if (node.op == &ops::kAssignVariable) {
      // The file has a handle for it, a second one to set its first state, and that state.
      lasting_ += 4 * (kNodeBytes + kTensorBytes) + kPortBytes;
    } else if (node.op == &ops::kAddN) {
      Scratch(8 * node.inputs.size(), time);
    } else if (node.op == &ops::kUnidirectionalSequenceLstm && node.has_input(19)) {
      for (int gate = 0; gate < 4; ++gate) Scratch(Bytes(graph_->values[node.inputs[19]]), time);
    } else if (node.op == &ops::kDetectionPostProcess) {
      const auto kept = static_cast<uint64_t>(node.get<ops::Detection>().max_detections);
      const uint64_t boxes = axes == 3 ? input.DefaultShape()[1] : 0;
      Scratch((boxes + 2) * (20 * kept + 40) + 4 * Count(second) + 1024, time);
    }
  }

  const Graph* graph_ = nullptr;
  // Those of the graph's values come first, by their ids.
  std::vector<Buffer> buffers_;
  uint64_t lasting_ = kAllocatorBytes;
  uint64_t placed_ = 0;
  uint64_t planning_ = 0;
  uint64_t preparing_ = 0;
  uint64_t scratch_requests_ = 0;
};

}  // namespace

uint64_t ArenaBytes(const Module& file) {
  Needs needs;
  for (const Graph& outer : file.graphs)
    ForEachGraph(outer, [&](const Graph& graph) { needs.Add(graph); });
  return needs.total();
}

}  // namespace octavo::quantize::micro
