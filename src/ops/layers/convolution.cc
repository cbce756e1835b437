#include "ops/layers/convolution.h"

#include "base/error.h"
#include "ops/layers/weighted.h"

namespace octavo::ops {
namespace {

void SetResult(const Convolution& convolution, const WeightedTypes& found, const Size& channels,
               Inference& types) {
  const Sizes image = types.InputSizes(0, "input", {.rank = 4});
  const auto windows = [&](int axis) {
    return CountWindows(types, convolution.window, axis, image[axis + 1], types.sizes(1)[axis + 1]);
  };
  types.SetOutput(0, found.output.dtype, {image[0], windows(0), windows(1), channels});
  if (found.input.dtype != DataType::kFloat32) {
    CheckMultipliers(ConvolutionStage(found, convolution.activation, convolution.int32_sums));
  }
}

void CheckChannels(const Convolution& convolution, const Inference& types, const Size& depth,
                   const Size& group_depth) {
  const Size wanted = group_depth * convolution.groups;
  if (convolution.groups != 0 && !types.Allows(Same(depth, wanted))) {
    Fail("the image has {} channels, but its weights take {}", ToString(depth), ToString(wanted));
  }
}

void InferConv(const Convolution& convolution, Inference& types) {
  const WeightedTypes found = CheckWeighted(types, {.input_rank = 4, .weights_rank = 4});
  const Size depth = types.InputSizes(0, "input", {.rank = 4})[3];
  const Sizes& filter = types.sizes(1);
  CheckChannels(convolution, types, depth, filter[3]);
  if (!types.Allows(AtMost(1, depth) & Divides(filter[3], depth))) {
    Fail("the image has {} channels, but weights of shape {} take {}, or a multiple in groups",
         ToString(depth), ToString(filter), ToString(filter[3]));
  }
  if (const Size groups = FloorDiv(depth, filter[3]); !types.Allows(Divides(groups, filter[0]))) {
    Fail(
        "the image's {} channels make {} groups for weights of shape {}, but {} output channels "
        "do not divide into them",
        ToString(depth), ToString(groups), ToString(filter), ToString(filter[0]));
  }
  SetResult(convolution, found, filter[0], types);
}

void InferDepthwise(const Convolution& convolution, Inference& types) {
  const WeightedTypes found =
      CheckWeighted(types, {.input_rank = 4, .weights_rank = 4, .channel_axis = 3});
  const Size depth = types.InputSizes(0, "input", {.rank = 4})[3];
  const Sizes& filter = types.sizes(1);
  CheckChannels(convolution, types, depth, 1);
  if (!types.Allows(Same(filter[0], 1) & Divides(depth, filter[3]))) {
    Fail(
        "the weights have shape {}, but must be [1, height, width, a multiple of the image's {} "
        "channels]",
        ToString(filter), ToString(depth));
  }
  SetResult(convolution, found, filter[3], types);
}

// Computes each position of the result by calling `add_tap(pixel, tap)` for the taps that lie on
// the image. `pixel` points at the channels under the tap, and taps are numbered row by row.
template <class Layer, class AddTap>
void SlideWindow(const Window& window, const Call& call, Layer& layer, const AddTap& add_tap) {
  const Shape& image = call.Input(0).shape();
  const Shape& filter = call.Input(1).shape();
  const auto [rows, columns] = PlaceWindow(window, image, filter[1], filter[2]);
  for (int64_t row = 0; row < image[0] * rows.output; ++row) {
    const int64_t first_row = row / rows.output * rows.input;
    const int64_t row_in_image = row % rows.output;
    for (int64_t column = 0; column < columns.output; ++column) {
      for (int64_t tap_y = 0; tap_y < rows.taps; ++tap_y) {
        const int64_t y = rows.Source(row_in_image, tap_y);
        if (!rows.Inside(y)) continue;
        for (int64_t tap_x = 0; tap_x < columns.taps; ++tap_x) {
          const int64_t x = columns.Source(column, tap_x);
          if (!columns.Inside(x)) continue;
          add_tap(&layer.input[((first_row + y) * columns.input + x) * image[3]],
                  tap_y * columns.taps + tap_x);
        }
      }
      layer.Emit();
    }
  }
}

void ConvReference(const Convolution& convolution, const Call& call) {
  const Shape& filter = call.Input(1).shape();
  const int64_t taps = filter[1] * filter[2];
  const int64_t depth = filter[3];
  const int64_t groups = call.Input(0).shape()[3] / depth;
  const int64_t group_size = filter[0] / groups;
  WithLayer(call, ConvolutionStage, convolution.activation, convolution.int32_sums, taps * depth,
            [&](auto& layer) {
              SlideWindow(convolution.window, call, layer, [&](const auto* pixel, int64_t tap) {
                for (int64_t group = 0; group < groups; ++group) {
                  for (int64_t channel = group * group_size; channel < (group + 1) * group_size;
                       ++channel) {
                    layer.Add(channel, pixel + group * depth,
                              &layer.weights[(channel * taps + tap) * depth], depth);
                  }
                }
              });
            });
}

void DepthwiseReference(const Convolution& convolution, const Call& call) {
  const int64_t depth = call.Input(0).shape()[3];
  const int64_t channels = call.Input(1).shape()[3];
  const int64_t multiplier = channels / depth;
  const int64_t taps = call.Input(1).shape().count() / channels;
  WithLayer(call, ConvolutionStage, convolution.activation, /*int32_sums=*/false, taps,
            [&](auto& layer) {
              SlideWindow(convolution.window, call, layer, [&](const auto* pixel, int64_t tap) {
                for (int64_t copy = 0; copy < multiplier; ++copy) {
                  for (int64_t source = 0; source < depth; ++source) {
                    const int64_t channel = source * multiplier + copy;
                    layer.Add(channel, pixel + source, &layer.weights[tap * channels + channel], 1);
                  }
                }
              });
            });
}

}  // namespace

constexpr OpDef kConv2D =
    DefineOp<Convolution, InferConv, ConvReference>({.name = "CONV_2D",
                                                     .types = kFloatOrQuantized,
                                                     .scales = ScaleRule::kWeighted,
                                                     .notes = "Strides, dilation and groups."})
        .With(Family::kProduct, AxisRule::kImage);

constexpr OpDef kDepthwiseConv2D = DefineOp<Convolution, InferDepthwise, DepthwiseReference>(
                                       {.name = "DEPTHWISE_CONV_2D",
                                        .types = kFloatOrQuantized,
                                        .scales = ScaleRule::kWeighted,
                                        .notes = "Strides, dilation and any depth multiplier.",
                                        .channel_axis = 3})
                                       .With(Family::kProduct, AxisRule::kImage);

}  // namespace octavo::ops
