#include "ops/layers/transposed_convolution.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "base/error.h"
#include "ops/layers/weighted.h"

namespace octavo::ops {
namespace {

void Infer(const Convolution& convolution, Inference& types) {
  const WeightedTypes found = CheckWeighted(types, {.input_rank = 4, .weights_rank = 4});
  const Sizes image = types.InputSizes(0, "input", {.rank = 4});
  const Sizes& filter = types.sizes(1);
  if (!types.Allows(Same(image[3], filter[3]))) {
    Fail("the image has {} channels, but weights of shape {} take {}", ToString(image[3]),
         ToString(filter), ToString(filter[3]));
  }
  if (convolution.window.dilation != Window().dilation) Fail("it cannot be dilated");

  const Sizes result = types.Integers(3, "output shape");
  if (result.size() != 4 || !types.Allows(Same(result[0], image[0]) & Same(result[3], filter[0]))) {
    Fail("the output shape is {}, but the image and the weights need [{}, height, width, {}]",
         ToString(result), ToString(image[0]), ToString(filter[0]));
  }
  types.SetOutput(0, found.output.dtype, {image[0], result[1], result[2], filter[0]});
  for (int axis = 0; axis < 2; ++axis) {
    CountWindows(types, convolution.window, axis, result[axis + 1], filter[axis + 1]);
  }
  if (found.input.dtype != DataType::kFloat32) {
    CheckMultipliers(ConvolutionStage(found, convolution.activation, convolution.int32_sums));
  }
}

// The positions in an image of `size` whose windows cover `target` in the result, as {begin, end}.
std::array<int64_t, 2> Contributors(const WindowAxis& axis, int64_t size, int64_t target) {
  const int64_t padded = target + axis.pad_before;
  return {CeilDiv(std::max<int64_t>(padded - axis.taps + 1, 0), axis.stride),
          std::min(padded / axis.stride + 1, size)};
}

template <class Layer>
void Spread(const Window& window, const Call& call, Layer& layer) {
  const Shape& image = call.Input(0).shape();
  const Shape& filter = call.Input(1).shape();
  const Shape& result = call.Output().shape();
  const auto [rows, columns] = PlaceWindow(window, result, filter[1], filter[2]);
  const int64_t taps = rows.taps * columns.taps;
  const int64_t depth = image[3];
  for (int64_t batch = 0; batch < image[0]; ++batch) {
    for (int64_t row = 0; row < result[1]; ++row) {
      const auto [top, bottom] = Contributors(rows, image[1], row);
      for (int64_t column = 0; column < result[2]; ++column) {
        const auto [left, right] = Contributors(columns, image[2], column);
        for (int64_t y = top; y < bottom; ++y) {
          for (int64_t x = left; x < right; ++x) {
            const auto* pixel = &layer.input[((batch * image[1] + y) * image[2] + x) * depth];
            const int64_t tap =
                (row - rows.Source(y, 0)) * columns.taps + column - columns.Source(x, 0);
            for (int64_t channel = 0; channel < filter[0]; ++channel) {
              layer.Add(channel, pixel, &layer.weights[(channel * taps + tap) * depth], depth);
            }
          }
        }
        layer.Emit();
      }
    }
  }
}

void Reference(const Convolution& convolution, const Call& call) {
  const Shape& filter = call.Input(1).shape();
  const std::array<int64_t, 2>& stride = convolution.window.stride;
  const int64_t depth = CeilDiv(filter[1], stride[0]) * CeilDiv(filter[2], stride[1]) * filter[3];
  WithLayer(call, ConvolutionStage, convolution.activation, convolution.int32_sums, depth,
            [&](auto& layer) { Spread(convolution.window, call, layer); });
}

}  // namespace

constexpr OpDef kTransposeConv =
    DefineOp<Convolution, Infer, Reference>({.name = "TRANSPOSE_CONV",
                                             .types = kFloatOrQuantized,
                                             .scales = ScaleRule::kWeighted,
                                             .planning_operands = Operands(3)})
        .With(Family::kProduct, AxisRule::kImage, Trait::kScatters);

}  // namespace octavo::ops
