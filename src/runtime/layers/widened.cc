#include "runtime/layers/widened.h"

#include <algorithm>
#include <cstring>
#include <vector>

#include "base/arithmetic.h"
#include "ops/kinds.h"

namespace octavo {
namespace {

template <class T>
std::vector<T> Repeated(std::span<const T> values, int64_t times) {
  std::vector<T> repeated;
  for (; times > 0; --times) repeated.insert(repeated.end(), values.begin(), values.end());
  return repeated;
}

Value WidenedWeights(const Layer& narrow, int64_t pixels, int64_t stride) {
  const TensorType& type = narrow.weights->type;
  const int64_t size = SizeOf(type.dtype);
  const int64_t depth = narrow.input_channels;
  const int64_t run = narrow.columns.taps * depth;
  Value wide{.type = {type.dtype,
                      {pixels * narrow.output_channels, narrow.rows.taps,
                       narrow.columns.taps + (pixels - 1) * stride, depth},
                      RepeatedScales(type.quantization, pixels)}};
  const int64_t wide_run = wide.type.shape[2] * depth;
  const SharedBytes source = narrow.weights->data.value().Borrow();
  std::vector<std::byte> bytes(wide.type.byte_size());
  std::byte* row = bytes.data();
  for (int64_t output = 0; output < wide.type.shape[0]; ++output) {
    const int64_t channel = output % narrow.output_channels;
    for (int64_t y = 0; y < narrow.rows.taps; ++y, row += wide_run * size) {
      std::memset(row, type.quantization.zero_point(channel), wide_run * size);
      for (int64_t slot = 0; slot < run; ++slot) {
        const int64_t from =
            channel * narrow.weight_channel_stride + (y * run + slot) * narrow.weight_stride;
        std::memcpy(row + (output / narrow.output_channels * stride * depth + slot) * size,
                    source.data() + from * size, size);
      }
    }
  }
  wide.data = SharedBytes(std::move(bytes));
  return wide;
}

}  // namespace

Quantization RepeatedScales(Quantization scales, int64_t times) {
  if (!scales.per_channel()) return scales;
  return {Repeated<float>(scales.scales, times), Repeated<int32_t>(scales.zero_points, times)};
}

Value RepeatedBias(const Value& bias, int64_t times) {
  return {.type = {bias.type.dtype, {times * bias.type.shape.count()}},
          .data = SharedBytes(Repeated(bias.data.value().span(), times))};
}

std::unique_ptr<WidenedLayer> WidenedLayer::Of(const Lowering& lowering, const Node& node,
                                               const Layer& layer) {
  constexpr int64_t kMostWeights = 1 << 16;
  const ops::Window* window = FindWindow(node);
  const Shape& image = layer.input_type->shape;
  const int64_t lanes = lowering.kernels().lanes;
  if (window == nullptr || window->dilation[1] != 1 || layer.output_channels > lanes ||
      image.rank() != 4 || image[3] != layer.input_channels || layer.depth() > kMostWeights) {
    return nullptr;
  }
  // A panel of one vector takes about two thirds of the time of one of two.
  const int64_t pixels = 2 * lanes / layer.output_channels;
  const int64_t taps = layer.columns.taps;
  if (window->stride[1] >= taps ||
      taps + (pixels - 1) * window->stride[1] > pixels * taps * 3 / 5) {
    return nullptr;
  }
  auto widened = std::make_unique<WidenedLayer>(lowering, node, layer, pixels);
  const bool fits = widened->layer_ && widened->layer_->gives_sums() == layer.gives_sums();
  return fits ? std::move(widened) : nullptr;
}

WidenedLayer::WidenedLayer(const Lowering& lowering, const Node& node, const Layer& narrow,
                           int64_t pixels)
    : pixels_(pixels),
      weights_(WidenedWeights(narrow, pixels, FindWindow(node)->stride[1])),
      bias_(narrow.bias != nullptr ? RepeatedBias(*narrow.bias, pixels) : Value()),
      layer_(DescribeConvolution(lowering, node, weights_, bias_.data ? &bias_ : nullptr)),
      forms_(*lowering.packer()) {}

Layer WidenedLayer::Place(const Shape& image, ops::PlacedWindow window) const {
  Layer layer = layer_.value();
  window.columns.taps = layer.columns.taps;
  window.columns.stride *= pixels_;
  window.columns.output = CeilDiv(window.columns.output, pixels_);
  PlaceOnImage(layer, image, window);
  return layer;
}

}  // namespace octavo
