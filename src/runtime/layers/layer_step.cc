#include "runtime/layers/layer_step.h"

#include <utility>

#include "ops/kinds.h"
#include "ops/movement/pad.h"
#include "runtime/layers/unfolding.h"

namespace octavo {
namespace {

class LayerWithTail : public Task {
 public:
  LayerWithTail(ValueId input, const Layer& layer, std::unique_ptr<LayerTask> task, Tail tail)
      : input_(input),
        channels_(layer.output_channels),
        element_bytes_(static_cast<int64_t>(SizeOf(layer.output_type->dtype))),
        task_(std::move(task)),
        tail_(std::move(tail)) {
    scratch_bytes = task_->scratch_bytes() + tail_.scratch_bytes();
    kernel = task_->kernel();
    multiply_adds = layer.multiply_adds();
  }

  void Run(Workspace& workspace) override {
    const auto finish = [&](const Block& block, std::byte* scratch) {
      const int64_t pixels_at_once = block.channels == channels_ ? block.pixels : 1;
      for (int64_t pixel = 0; pixel < block.pixels; pixel += pixels_at_once) {
        tail_.Apply(workspace, block.data + pixel * block.stride * element_bytes_,
                    (block.first_pixel + pixel) * channels_ + block.first_channel,
                    pixels_at_once * block.channels, scratch);
      }
    };
    task_->Run(workspace.Read(input_), tail_.Prepare(workspace), workspace, finish);
  }

 private:
  const ValueId input_;
  const int64_t channels_;
  const int64_t element_bytes_;
  const std::unique_ptr<LayerTask> task_;
  Tail tail_;
};

}  // namespace

LayerStep::LayerStep(const Lowering& lowering, const Node& source, Layer layer)
    : HeadStep(source),
      layer_(std::move(layer)),
      forms_(*lowering.packer()),
      widened_(WidenedLayer::Of(lowering, source, layer_)),
      padded_(source.inputs[0]) {
  inputs = {padded_};
  raw_sums_ = layer_.Scaling(layer_.output_channels);
  window_ = FindWindow(source);
  if (window_ != nullptr) FusePad(lowering);
}

// Takes over a PAD of the image's height and width, whose work the window's own padding does.
void LayerStep::FusePad(const Lowering& lowering) {
  const Node* pad = lowering.Fusible(padded_);
  if (pad == nullptr || pad->op != &ops::kPad || pad->has_input(2) ||
      lowering.type(pad->inputs[0]).quantization != layer_.input_type->quantization) {
    return;
  }
  const std::optional<std::vector<int64_t>> listed = lowering.facts().integers(pad->inputs[1]);
  if (!listed) return;
  const std::vector<int64_t>& amounts = *listed;
  if (amounts[0] + amounts[1] + amounts[6] + amounts[7] != 0) return;
  padding_ = {amounts[2], amounts[4]};
  inputs = {pad->inputs[0]};
  fused = {pad};
}

std::unique_ptr<Task> LayerStep::Reshape(const Workspace& workspace) const {
  Layer layer = layer_;
  const Shape& input = workspace.shape(inputs[0]);
  if (window_ == nullptr) {
    MakePixelwise(layer, input.count() / layer.input_channels);
  } else {
    ops::PlacedWindow window =
        PlaceWindow(*window_, workspace.shape(padded_), layer.rows.taps, layer.columns.taps);
    window.rows.pad_before += padding_[0];
    window.rows.input = input[1];
    window.columns.pad_before += padding_[1];
    window.columns.input = input[2];
    if (widened_ && window.columns.output >= 2 * widened_->pixels()) {
      const ops::PlacedWindow blocks{
          {.input = window.rows.output},
          {.input = window.columns.output, .stride = widened_->pixels()}};
      return MakeUnfoldingTask(workspace, *this, widened_->forms(), widened_->Place(input, window),
                               blocks);
    }
    PlaceOnImage(layer, input, window);
  }
  Tail tail(workspace, *this);
  layer.is_buffered = tail.is_buffered();
  std::unique_ptr<LayerTask> task = forms_.Reshape(layer, workspace.threads());
  if (!task) return nullptr;
  return std::make_unique<LayerWithTail>(inputs[0], layer, std::move(task), std::move(tail));
}

std::unique_ptr<LayerStep> LowerLayer(const Lowering& lowering, const Node& node) {
  std::optional<Layer> layer = DescribeLayer(lowering, node);
  return layer ? std::make_unique<LayerStep>(lowering, node, std::move(*layer)) : nullptr;
}

}  // namespace octavo
