// TRANSPOSE_CONV as a convolution that computes a whole stride's block of pixels as its channels.
// Those are then unfolded.

#include <algorithm>
#include <cstring>
#include <utility>

#include "base/arithmetic.h"
#include "base/limits.h"
#include "ops/layers/convolution.h"
#include "runtime/layers/layer_task.h"
#include "runtime/steps/steps.h"

namespace octavo {
namespace {

template <class T>
std::vector<T> Repeated(std::span<const T> values, int64_t times) {
  std::vector<T> repeated;
  for (; times > 0; --times) repeated.insert(repeated.end(), values.begin(), values.end());
  return repeated;
}

// Each place within a stride takes its own taps of the filter, in reverse. Gives the weights of
// all those places as [row phase][column phase][channel], padded with real zeros.
Value WeightsByPhase(Value weights, const ops::WindowAxis& rows, const ops::WindowAxis& columns) {
  const Shape filter = weights.type.shape;
  const int64_t phases = rows.stride * columns.stride;
  const int64_t height = CeilDiv(rows.taps, rows.stride);
  const int64_t width = CeilDiv(columns.taps, columns.stride);
  const size_t tap_bytes = filter[3] * SizeOf(weights.type.dtype);
  const std::byte* source = weights.data.value().data();
  Quantization& scales = weights.type.quantization;

  weights.type.shape = {phases * filter[0], height, width, filter[3]};
  std::vector<std::byte> bytes;
  bytes.reserve(weights.type.byte_size());
  for (int64_t output = 0; output < phases * filter[0]; ++output) {
    const int64_t channel = output % filter[0];
    const int64_t phase = output / filter[0];
    for (int64_t tap = height * width - 1; tap >= 0; --tap) {
      const int64_t y = phase / columns.stride + tap / width * rows.stride;
      const int64_t x = phase % columns.stride + tap % width * columns.stride;
      if (y < rows.taps && x < columns.taps) {
        const std::byte* cells =
            source + ((channel * rows.taps + y) * columns.taps + x) * tap_bytes;
        bytes.insert(bytes.end(), cells, cells + tap_bytes);
      } else {
        bytes.insert(bytes.end(), tap_bytes, static_cast<std::byte>(scales.zero_point(channel)));
      }
    }
  }
  weights.data = SharedBytes(std::move(bytes));
  if (scales.per_channel()) {
    scales.scales = Repeated<float>(scales.scales, phases);
    scales.zero_points = Repeated<int32_t>(scales.zero_points, phases);
  }
  return weights;
}

class TransposedTask : public Task {
 public:
  // `window` is the operator's own, on the result.
  TransposedTask(const Workspace& workspace, ValueId input, const Layer& layer,
                 const ops::PlacedWindow& window, std::unique_ptr<LayerTask> blocks, Tail tail)
      : kernels_(workspace.kernels()),
        input_(input),
        window_(window),
        channels_(layer.output_channels / (window.rows.stride * window.columns.stride)),
        pixel_bytes_(channels_ * static_cast<int64_t>(SizeOf(layer.output_type->dtype))),
        row_bytes_(
            RoundUp(Blocks(window.columns) * window.columns.stride * pixel_bytes_, kCacheLine)),
        blocks_(std::move(blocks)),
        tail_(std::move(tail)) {
    scratch_bytes = blocks_->scratch_bytes() + row_bytes_ + tail_.scratch_bytes();
    kernel = blocks_->kernel();
    multiply_adds = layer.multiply_adds();
  }

  // The number of strides that hold the result along an axis.
  static int64_t Blocks(const ops::WindowAxis& axis) {
    return CeilDiv(axis.input + axis.pad_before, axis.stride);
  }

  void Run(Workspace& workspace) override {
    std::byte* output = tail_.Prepare(workspace);
    const int64_t width = Blocks(window_.columns);
    const auto unfold = [&](const Block& block, std::byte* scratch) {
      for (int64_t done = 0, count = 0; done < block.pixels; done += count) {
        const int64_t first = block.first_pixel + done;
        count = std::min(block.pixels - done, width - first % width);
        UnfoldRow(workspace, block.data + done * block.stride / channels_ * pixel_bytes_,
                  first / width, first % width, count, output, scratch);
      }
    };
    blocks_->Run(workspace.Read(input_), nullptr, workspace, unfold);
  }

 private:
  // For `count` blocks of one row, which is counted through the whole batch.
  void UnfoldRow(const Workspace& workspace, const std::byte* blocks, int64_t row, int64_t column,
                 int64_t count, std::byte* output, std::byte* scratch) const {
    const auto& [rows, columns] = window_;
    const int64_t run_bytes = columns.stride * pixel_bytes_;
    const int64_t left = column * columns.stride - columns.pad_before;
    const int64_t begin = std::max<int64_t>(left, 0);
    const int64_t end = std::min(left + count * columns.stride, columns.input);
    for (int64_t phase = 0; phase < rows.stride && begin < end; ++phase) {
      const int64_t y = row % Blocks(rows) * rows.stride + phase - rows.pad_before;
      if (y < 0 || y >= rows.input) continue;
      kernels_.output.copy_rows(blocks + phase * run_bytes, rows.stride * run_bytes, count,
                                run_bytes, scratch, run_bytes);
      const int64_t pixel = (row / Blocks(rows) * rows.input + y) * columns.input + begin;
      std::byte* results = scratch + (begin - left) * pixel_bytes_;
      if (output != nullptr) {
        results = static_cast<std::byte*>(
            std::memcpy(output + pixel * pixel_bytes_, results, (end - begin) * pixel_bytes_));
      }
      tail_.Apply(workspace, results, pixel * channels_, (end - begin) * channels_,
                  scratch + row_bytes_);
    }
  }

  const kernels::KernelSet& kernels_;
  const ValueId input_;
  const ops::PlacedWindow window_;
  const int64_t channels_;
  const int64_t pixel_bytes_;
  const int64_t row_bytes_;
  const std::unique_ptr<LayerTask> blocks_;
  Tail tail_;
};

class TransposedStep : public HeadStep {
 public:
  TransposedStep(const Lowering& lowering, const Node& source, const ops::PlacedWindow& window)
      : HeadStep(source),
        source_(source),
        filter_(lowering.type(source.inputs[1]).shape),
        weights_(WeightsByPhase(lowering.value(source.inputs[1]), window.rows, window.columns)),
        forms_(*lowering.packer()) {
    inputs = {source.inputs[0], source.inputs[3]};
    if (source.has_input(2)) {
      const Value& bias = lowering.value(source.inputs[2]);
      const int64_t phases = window.rows.stride * window.columns.stride;
      bias_ = {.type = {bias.type.dtype, {phases * filter_[0]}},
               .data = SharedBytes(Repeated(bias.data.value().span(), phases))};
    }
    layer_ = DescribeConvolution(lowering, source, weights_, bias_.data ? &bias_ : nullptr);
    if (layer_) raw_sums_ = layer_->Scaling(filter_[0]);
  }

  bool is_usable() const { return layer_.has_value(); }

  std::unique_ptr<Task> Reshape(const Workspace& workspace) const override {
    const Shape& image = workspace.shape(source_.inputs[0]);
    const ops::PlacedWindow window =
        PlaceWindow(source_.get<ops::Convolution>().window, workspace.shape(source_.outputs[0]),
                    filter_[1], filter_[2]);
    const auto over_blocks = [](const ops::WindowAxis& axis, int64_t input) {
      const int64_t taps = CeilDiv(axis.taps, axis.stride);
      return ops::WindowAxis{.input = input,
                             .output = TransposedTask::Blocks(axis),
                             .taps = taps,
                             .pad_before = taps - 1};
    };
    Layer layer = layer_.value();
    layer.is_buffered = layer.whole_pixels = true;
    PlaceOnImage(layer, image,
                 {over_blocks(window.rows, image[1]), over_blocks(window.columns, image[2])});
    if (static_cast<double>(layer.pixels()) * static_cast<double>(layer.output_channels) >
        kMaxElements) {
      return nullptr;
    }
    std::unique_ptr<LayerTask> blocks = forms_.Reshape(layer, workspace.threads());
    if (!blocks) return nullptr;
    return std::make_unique<TransposedTask>(workspace, inputs[0], layer, window, std::move(blocks),
                                            Tail(workspace, *this));
  }

 private:
  const Node& source_;
  const Shape filter_;
  const Value weights_;
  Value bias_;
  std::optional<Layer> layer_;
  const LayerForms forms_;
};

}  // namespace

std::unique_ptr<HeadStep> LowerTransposedConvolution(const Lowering& lowering, const Node& node) {
  constexpr int64_t kLongestStride = 16;
  const Value& weights = lowering.value(node.inputs[1]);
  if (!weights.is_constant() || weights.type.dtype == DataType::kInt16 ||
      (node.has_input(2) && !lowering.value(node.inputs[2]).is_constant())) {
    return nullptr;
  }
  const std::array<int64_t, 2>& stride = node.get<ops::Convolution>().window.stride;
  const ops::WindowAxis rows{.taps = weights.type.shape[1], .stride = stride[0]};
  const ops::WindowAxis columns{.taps = weights.type.shape[2], .stride = stride[1]};
  // Far more phases than taps would be mostly zeros.
  if (std::max(rows.stride, columns.stride) > kLongestStride ||
      rows.stride * columns.stride > 4 * rows.taps * columns.taps) {
    return nullptr;
  }
  auto step = std::make_unique<TransposedStep>(lowering, node, ops::PlacedWindow{rows, columns});
  return step->is_usable() ? std::move(step) : nullptr;
}

}  // namespace octavo
