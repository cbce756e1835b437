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
      : dtype(type.dtype),
        batch(ops::Axes(type.shape, 0, type.shape.rank() - 2)),
        count(type.shape[type.shape.rank() - (depth_is_last ? 2 : 1)]),
        depth(type.shape[type.shape.rank() - (depth_is_last ? 1 : 2)]),
        line_stride(depth_is_last ? depth : 1),
        depth_stride(depth_is_last ? 1 : count),
        zero_point(type.quantization.zero_point()) {}

  DataType dtype;
  Shape batch;
  int64_t count;
  int64_t depth;
  int64_t line_stride;
  int64_t depth_stride;
  int32_t zero_point;
};

// A product of words has 32-bit sums, so int16 operands take it in parts. Two of them could
// overflow in one step, so the right one is then split into two layers of panels: upper and lower
// bytes.
struct MatrixPlan {
  // The last stage, for each number of columns in a panel.
  std::span<const Finisher> finishers;
  void (*multiply)(const kernels::Product&) = nullptr;
  int64_t steps_per_part = 0;
  int64_t layers = 1;
};

// Factor is what the product takes.
template <class Factor>
class MatrixProductTask : public Task {
 public:
  MatrixProductTask(const Workspace& workspace, const Node& node, const Lines& left,
                    const Lines& right, const MatrixPlan& plan, Tail tail)
      : kernels_(workspace.kernels()),
        node_(node),
        left_(left),
        right_(right),
        batches_(ops::BroadcastShape(left.batch, right.batch), {left.batch, right.batch}),
        padded_depth_(RoundUp(left.depth, kStepDepth)),
        width_(std::ssize(plan.finishers)),
        element_bytes_(static_cast<int64_t>(SizeOf(workspace.type(node.outputs[0]).dtype))),
        plan_(plan),
        tail_(std::move(tail)),
        rows_(EvenOffsets(kRows, padded_depth_ * sizeof(Factor))),
        steps_(EvenOffsets(padded_depth_ / kStepDepth, kStepDepth * sizeof(Factor))) {
    const auto take = [&](int64_t bytes) {
      return static_cast<int64_t>(
          std::exchange(scratch_bytes, scratch_bytes + RoundUp(bytes, kCacheLine)));
    };
    layer_bytes_ = RoundUp(right.count, width_) * padded_depth_ * sizeof(Factor);
    take(plan.layers * layer_bytes_);
    sums_at_ =
        take(plan.layers * CeilDiv(std::ssize(steps_), plan.steps_per_part) * kRows * width_ * 4);
    rows_at_ = take(kRows * padded_depth_ * sizeof(Factor));
    buffer_at_ =
        take(tail_.is_buffered() ? std::min(kRows, left.count) * right.count * element_bytes_ : 0);
    tail_at_ = take(tail_.scratch_bytes());
    multiply_adds = workspace.shape(node.outputs[0]).count() * left.depth;
    threads_ = ThreadsWorthUsing(workspace.threads(), static_cast<double>(multiply_adds) / 15);
    kernel = std::is_integral_v<Factor> ? "word product" : "float product";
  }

  void Run(Workspace& workspace) override {
    const int64_t length = batches_.run_length();
    const int64_t matrices = batches_.run_count() * length;
    std::byte* output = tail_.Prepare(workspace);
    // Threads that share a matrix each pack its panels.
    const int64_t parts = std::min(CeilDiv(threads_, matrices), left_.count);
    workspace.ForEach(matrices * parts, threads_, [&](int64_t task, int thread) {
      const int64_t matrix = task / parts;
      std::byte* scratch = workspace.Scratch(thread);
      batches_.ForEachRun(
          matrix / length, matrix / length + 1, [&](const ops::Broadcast::Run& run) {
            const auto with_operand = [&](size_t side, const Lines& lines, const auto& work) {
              const int64_t index = run.operands[side] + matrix % length * batches_.step(side);
              Dispatch<kTypes>(lines.dtype, [&]<class T>() {
                work(workspace.Read<T>(node_.inputs[side]) + index * lines.count * lines.depth);
              });
            };
            with_operand(1, right_, [&](const auto* values) {
              Pack(values, reinterpret_cast<Factor*>(scratch));
              if (plan_.layers == 2) SplitWords(reinterpret_cast<int16_t*>(scratch));
            });
            const int64_t end = left_.count * (task % parts + 1) / parts;
            for (int64_t row = left_.count * (task % parts) / parts; row < end; row += kRows) {
              const int64_t rows = std::min(kRows, end - row);
              with_operand(0, left_, [&](const auto* values) {
                StageRows(values + row * left_.line_stride, rows, scratch + rows_at_);
              });
              const int64_t begin = (matrix * left_.count + row) * right_.count;
              std::byte* block = output ? output + begin * element_bytes_ : scratch + buffer_at_;
              Multiply(rows, scratch, block);
              tail_.Apply(workspace, block, begin, rows * right_.count, scratch + tail_at_);
            }
          });
    });
  }

 private:
  static constexpr TypeSet kTypes = std::is_integral_v<Factor> ? kQuantized : DataType::kFloat32;
  static constexpr int64_t kStepDepth = 4 / sizeof(Factor);
  static constexpr int64_t kRows = 48;

  template <class T>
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

  void SplitWords(int16_t* __restrict upper) const {
    const int64_t count = layer_bytes_ / 2;
    for (int64_t i = 0; i < count; ++i) {
      upper[count + i] = static_cast<int16_t>(upper[i] & 0xff);
      upper[i] >>= 8;
    }
  }

  template <class T>
  void StageRows(const T* matrix, int64_t rows, std::byte* staged) const {
    const Lines left = left_;
    for (int64_t row = 0; row < rows; ++row, matrix += left.line_stride) {
      auto* __restrict target = reinterpret_cast<Factor*>(staged + rows_[row]);
      const auto stage = [&](int64_t stride) {
        for (int64_t slot = 0; slot < left.depth; ++slot) {
          target[slot] = static_cast<Factor>(matrix[slot * stride] - left.zero_point);
        }
      };
      // The compiler vectorizes the first.
      left.depth_stride == 1 ? stage(1) : stage(left.depth_stride);
    }
  }

  void Multiply(int64_t rows, std::byte* scratch, std::byte* output) const {
    for (int64_t first = 0; first < right_.count; first += width_) {
      const Finisher& finisher = plan_.finishers[std::min(width_, right_.count - first) - 1];
      const int64_t width = finisher.channels().width;
      std::byte* target = output + first * element_bytes_;
      const int64_t parts = CeilDiv(std::ssize(steps_), plan_.steps_per_part);
      const Sums sums{scratch + sums_at_,   rows,          width,
                      plan_.layers * parts, kRows * width, (plan_.layers - 1) * parts};
      for (int64_t index = 0; index < sums.parts; ++index) {
        const int64_t step = index % parts * plan_.steps_per_part;
        const std::byte* panel =
            scratch + index / parts * layer_bytes_ + first * padded_depth_ * sizeof(Factor);
        std::byte* part = scratch + sums_at_ + index * sums.part_stride * 4;
        plan_.multiply({.activations = scratch + rows_at_,
                        .rows = rows_.data(),
                        .row_count = rows,
                        .steps = steps_.data() + step,
                        .step_count = std::min(plan_.steps_per_part, std::ssize(steps_) - step),
                        .weights = panel + step * width * 4,
                        .initial = finisher.initial(),
                        .vectors = width / kernels_.lanes,
                        .sums = finisher.is_idle() ? target : part,
                        .sum_stride = finisher.is_idle() ? right_.count : width,
                        .lowest = -INFINITY,
                        .highest = INFINITY});
      }
      if (!finisher.is_idle()) finisher.Finish(sums, target, right_.count);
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
  const MatrixPlan plan_;
  Tail tail_;
  const std::vector<uint32_t> rows_;
  const std::vector<uint32_t> steps_;
  // Scratch memory holds the panels first.
  int64_t layer_bytes_ = 0;
  int64_t sums_at_ = 0;
  int64_t rows_at_ = 0;
  int64_t buffer_at_ = 0;
  int64_t tail_at_ = 0;
  int64_t threads_ = 1;
};

// So that sums of 9-bit products, and offsets into the rows, fit 32 bits.
constexpr int64_t kDeepestMatrix = 1 << 15;

class MatrixProductStep : public HeadStep {
 public:
  MatrixProductStep(const Lowering& lowering, const Node& source)
      : HeadStep(source), source_(source) {
    inputs = source.inputs;
    const kernels::KernelSet& kernels = lowering.kernels();
    const int64_t width = kernels.product.panel_vectors * kernels.lanes;
    const TensorType& right = lowering.type(inputs[1]);
    // Only its last stage is used.
    Layer layer{.input_type = &lowering.type(inputs[0]),
                .output_type = &lowering.type(source.outputs[0]),
                .output_channels = width,
                .real_bounds = ops::RealBounds(ops::Activation::kNone)};
    plan_ = {.multiply = lowering.packer()->float_product(), .steps_per_part = kDeepestMatrix};
    if (!layer.is_float()) {
      layer.stage =
          ops::MatrixStage({*layer.input_type, right, *layer.output_type, source.rounding},
                           ops::Activation::kNone, false);
      multiplier_ = layer.stage.ChannelMultiplier(0);
      layer.multipliers = std::make_shared<std::vector<Multiplier>>(width, multiplier_);
      const bool is_known = lowering.value(inputs[0]).has_fixed_shape();
      const int64_t depth =
          is_known ? Lines(*layer.input_type, !source.get<ops::BatchMatMul>().transpose_left).depth
                   : kDeepestMatrix;
      const int64_t left_step = LargestStep(*layer.input_type);
      plan_.multiply = kernels.product.words;
      plan_.layers = layer.is_int16() && right.dtype == DataType::kInt16 ? 2 : 1;
      layer.largest_sum =
          std::clamp<int64_t>(depth, 2, kDeepestMatrix) * left_step * LargestStep(right);
      if (layer.largest_sum > INT32_MAX) {
        plan_.steps_per_part =
            INT32_MAX / (2 * left_step * (plan_.layers == 2 ? UINT8_MAX : LargestStep(right)));
      }
      raw_sums_ = layer.Scaling(1);
    }
    for (int64_t count = 1; count <= width; ++count) {
      finishers_.emplace_back(*lowering.packer(), layer,
                              Finisher::Channels{0, count, RoundUp(count, kernels.lanes)});
    }
    plan_.finishers = finishers_;
  }

  std::unique_ptr<Task> Reshape(const Workspace& workspace) const override {
    const auto& product = source_.get<ops::BatchMatMul>();
    const TensorType& a = workspace.type(inputs[0]);
    const TensorType& b = workspace.type(inputs[1]);
    const Lines left(a, !product.transpose_left);
    const Lines right(b, product.transpose_right);
    if (left.depth > kDeepestMatrix) return nullptr;
    if (a.dtype == DataType::kFloat32) {
      return std::make_unique<MatrixProductTask<float>>(workspace, source_, left, right, plan_,
                                                        Tail(workspace, *this));
    }
    if (source_.rounding == Rounding::kFixedPoint && a.dtype != DataType::kInt16 &&
        !KernelsRescale(left.depth * LargestStep(a) * LargestStep(b), multiplier_)) {
      return nullptr;
    }
    return std::make_unique<MatrixProductTask<int16_t>>(workspace, source_, left, right, plan_,
                                                        Tail(workspace, *this));
  }

 private:
  const Node& source_;
  Multiplier multiplier_;
  std::vector<Finisher> finishers_;
  MatrixPlan plan_;
};

}  // namespace

std::unique_ptr<HeadStep> LowerMatrixProduct(const Lowering& lowering, const Node& node) {
  const DataType left = lowering.type(node.inputs[0]).dtype;
  const DataType right = lowering.type(node.inputs[1]).dtype;
  if (left == DataType::kFloat32 && right != left) return nullptr;
  return std::make_unique<MatrixProductStep>(lowering, node);
}

}  // namespace octavo
