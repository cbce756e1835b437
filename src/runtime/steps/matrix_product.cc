// BATCH_MATMUL of two computed tensors, as in attention. Panels are packed as the task runs.

#include <algorithm>
#include <cmath>

#include "base/arithmetic.h"
#include "ops/elementwise/broadcast.h"
#include "ops/layers/batch_matmul.h"
#include "ops/movement/movement.h"
#include "runtime/layers/finisher.h"
#include "runtime/layers/panel.h"
#include "runtime/steps/steps.h"
#include "runtime/steps/stored.h"

namespace octavo {
namespace {

// An operand's matrices: the rows of the left one or the columns of the right, and their depth.
struct Lines {
  Lines(const TensorType& type, bool depth_is_last)
      : batch(ops::Axes(type.shape, 0, type.shape.rank() - 2)),
        count(type.shape[type.shape.rank() - (depth_is_last ? 2 : 1)]),
        depth(type.shape[type.shape.rank() - (depth_is_last ? 1 : 2)]),
        line_stride(depth_is_last ? depth : 1),
        depth_stride(depth_is_last ? 1 : count),
        zero_point(type.quantization.zero_point()) {}

  Shape batch;
  int64_t count;
  int64_t depth;
  int64_t line_stride;
  int64_t depth_stride;
  int32_t zero_point;
};

// T is the tensors' element type, and Factor what the product takes.
template <class T, class Factor>
class MatrixProductTask : public Task {
 public:
  // There is a finisher for each number of columns in a panel.
  MatrixProductTask(const Workspace& workspace, const Node& node, const Lines& left,
                    const Lines& right, std::span<const Finisher> finishers)
      : kernels_(workspace.kernels()),
        node_(node),
        left_(left),
        right_(right),
        batches_(ops::BroadcastShape(left.batch, right.batch), {left.batch, right.batch}),
        padded_depth_(RoundUp(left.depth, kStepDepth)),
        width_(std::ssize(finishers)),
        element_bytes_(static_cast<int64_t>(SizeOf(workspace.type(node.outputs[0]).dtype))),
        result_row_bytes_(right.count * element_bytes_),
        finishers_(finishers) {
    rows_ = EvenOffsets(kRows, padded_depth_ * sizeof(Factor));
    steps_ = EvenOffsets(padded_depth_ / kStepDepth, kStepDepth * sizeof(Factor));
    panels_bytes_ = RoundUp(right.count, width_) * padded_depth_ * sizeof(Factor);
    scratch_bytes =
        panels_bytes_ + kRows * (width_ * sizeof(int32_t) + padded_depth_ * sizeof(Factor));
    multiply_adds = workspace.shape(node.outputs[0]).count() * left.depth;
    threads_ = ThreadsWorthUsing(workspace.threads(), static_cast<double>(multiply_adds) / 15);
    kernel = std::is_integral_v<T> ? "word product" : "float product";
  }

  void Run(Workspace& workspace) override {
    const int64_t length = batches_.run_length();
    const int64_t matrices = batches_.run_count() * length;
    // Threads that share a matrix each pack its panels.
    const int64_t parts = std::min(CeilDiv(threads_, matrices), left_.count);
    workspace.ForEach(matrices * parts, threads_, [&](int64_t task, int thread) {
      const int64_t matrix = task / parts;
      batches_.ForEachRun(
          matrix / length, matrix / length + 1, [&](const ops::Broadcast::Run& run) {
            const auto operand = [&](size_t side, const Lines& lines) {
              const int64_t index = run.operands[side] + matrix % length * batches_.step(side);
              return workspace.Read<T>(node_.inputs[side]) + index * lines.count * lines.depth;
            };
            Pack(operand(1, right_), reinterpret_cast<Factor*>(workspace.Scratch(thread)));
            std::byte* output =
                workspace.Write(node_.outputs[0]) + matrix * left_.count * result_row_bytes_;
            const int64_t end = left_.count * (task % parts + 1) / parts;
            for (int64_t row = left_.count * (task % parts) / parts; row < end; row += kRows) {
              Multiply(operand(0, left_) + row * left_.line_stride, std::min(kRows, end - row),
                       workspace.Scratch(thread), output + row * result_row_bytes_);
            }
          });
    });
  }

 private:
  static constexpr int64_t kStepDepth = 4 / sizeof(Factor);
  static constexpr int64_t kRows = 48;

  void Pack(const T* matrix, Factor* panel) const {
    const Lines right = right_;
    for (int64_t first = 0; first < right.count; first += width_) {
      const int64_t count = std::min(width_, right.count - first);
      const int64_t width = RoundUp(count, kernels_.lanes);
      if (count < width || padded_depth_ > right.depth)
        std::fill_n(panel, width * padded_depth_, 0);
      for (int64_t slot = 0; slot < right.depth; ++slot) {
        const T* __restrict source = matrix + first * right.line_stride + slot * right.depth_stride;
        Factor* __restrict target =
            panel + slot / kStepDepth * width * kStepDepth + slot % kStepDepth;
        for (int64_t c = 0; c < count; ++c) {
          target[c * kStepDepth] =
              static_cast<Factor>(source[c * right.line_stride] - right.zero_point);
        }
      }
      panel += width_ * padded_depth_;
    }
  }

  void Multiply(const T* matrix, int64_t rows, std::byte* scratch, std::byte* output) const {
    std::byte* sums = scratch + panels_bytes_;
    std::byte* staged = sums + kRows * width_ * sizeof(int32_t);
    const Lines left = left_;
    for (int64_t row = 0; row < rows; ++row, matrix += left.line_stride) {
      auto* __restrict target = reinterpret_cast<Factor*>(staged + rows_[row]);
      for (int64_t slot = 0; slot < left.depth; ++slot) {
        target[slot] = static_cast<Factor>(matrix[slot * left.depth_stride] - left.zero_point);
      }
    }
    for (int64_t first = 0; first < right_.count; first += width_) {
      const Finisher& finisher = finishers_[std::min(width_, right_.count - first) - 1];
      const int64_t width = finisher.channels().width;
      (std::is_integral_v<T> ? kernels_.product.words : kernels_.product.floats)(
          {.activations = staged,
           .rows = rows_.data(),
           .row_count = rows,
           .steps = steps_.data(),
           .step_count = std::ssize(steps_),
           .weights = scratch + first * padded_depth_ * sizeof(Factor),
           .initial = finisher.initial(),
           .vectors = width / kernels_.lanes,
           .sums = sums,
           .sum_stride = width,
           .lowest = -INFINITY,
           .highest = INFINITY});
      finisher.Finish({sums, rows, width}, output + first * element_bytes_, right_.count);
    }
  }

  const kernels::KernelSet& kernels_;
  const Node& node_;
  const Lines left_;
  const Lines right_;
  const ops::Broadcast batches_;
  const int64_t padded_depth_;
  const int64_t width_;
  const int64_t element_bytes_;
  const int64_t result_row_bytes_;
  std::span<const Finisher> finishers_;
  std::vector<uint32_t> rows_;
  std::vector<uint32_t> steps_;
  // Scratch memory holds the panels, then the sums, then the left rows.
  int64_t panels_bytes_ = 0;
  int64_t threads_ = 1;
};

class MatrixProductStep : public Step {
 public:
  MatrixProductStep(const Lowering& lowering, const Node& source) {
    inputs = source.inputs;
    const kernels::KernelSet& kernels = lowering.kernels();
    const int64_t width = kernels.product.panel_vectors * kernels.lanes;
    // Only its last stage is used.
    Layer layer{.input_type = &lowering.type(inputs[0]),
                .output_type = &lowering.type(source.outputs[0]),
                .output_channels = width,
                .real_bounds = ops::RealBounds(ops::Activation::kNone)};
    if (!layer.is_float()) {
      layer.stage = ops::MatrixStage(
          {*layer.input_type, lowering.type(inputs[1]), *layer.output_type, source.rounding},
          ops::Activation::kNone, false);
      multiplier_ = layer.stage.ChannelMultiplier(0);
      layer.multipliers = std::make_shared<std::vector<Multiplier>>(width, multiplier_);
    }
    for (int64_t count = 1; count <= width; ++count) {
      finishers_.emplace_back(*lowering.packer(), layer,
                              Finisher::Channels{0, count, RoundUp(count, kernels.lanes)});
    }
  }

  std::unique_ptr<Task> Reshape(const Workspace& workspace) const override {
    // So that sums of 9-bit products, and offsets into the rows, fit 32 bits.
    constexpr int64_t kMostDepth = 1 << 15;
    const auto& product = node->get<ops::BatchMatMul>();
    const TensorType& a = workspace.type(inputs[0]);
    const TensorType& b = workspace.type(inputs[1]);
    const Lines left(a, !product.transpose_left);
    const Lines right(b, product.transpose_right);
    if (left.depth > kMostDepth) return nullptr;
    if (a.dtype == DataType::kFloat32) {
      return std::make_unique<MatrixProductTask<float, float>>(workspace, *node, left, right,
                                                               finishers_);
    }
    if (node->rounding == Rounding::kFixedPoint &&
        !KernelsRescale(left.depth * LargestStep(a) * LargestStep(b), multiplier_)) {
      return nullptr;
    }
    std::unique_ptr<Task> task;
    Dispatch<kEightBit>(a.dtype, [&]<class T>() {
      task = std::make_unique<MatrixProductTask<T, int16_t>>(workspace, *node, left, right,
                                                             finishers_);
    });
    return task;
  }

 private:
  Multiplier multiplier_;
  std::vector<Finisher> finishers_;
};

}  // namespace

std::unique_ptr<Step> LowerMatrixProduct(const Lowering& lowering, const Node& node) {
  const DataType dtype = lowering.type(node.inputs[0]).dtype;
  if (dtype != lowering.type(node.inputs[1]).dtype || dtype == DataType::kInt16) return nullptr;
  return std::make_unique<MatrixProductStep>(lowering, node);
}

}  // namespace octavo
