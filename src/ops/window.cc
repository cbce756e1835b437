#include "ops/window.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "base/error.h"
#include "base/limits.h"

namespace octavo::ops {
namespace {

void RequirePositive(std::string_view what, int64_t value) {
  if (value < 1 || value > kMaxElements) Fail("the {} is {}, but must be positive", what, value);
}

WindowAxis PlaceAxis(const Window& window, int axis, int64_t input, int64_t taps) {
  WindowAxis placed{.input = input,
                    .taps = taps,
                    .stride = window.stride[axis],
                    .dilation = window.dilation[axis]};
  RequirePositive("stride", placed.stride);
  RequirePositive("dilation", placed.dilation);
  RequirePositive("filter size", taps);
  const int64_t reach = (taps - 1) * placed.dilation + 1;
  if (reach > kMaxElements) Fail("the dilated filter spans {} cells, which is too large", reach);

  if (window.padding == Padding::kSame) {
    placed.output = CeilDiv(input, placed.stride);
    placed.pad_before =
        std::max<int64_t>((placed.output - 1) * placed.stride + reach - input, 0) / 2;
  } else if (reach > input) {
    Fail("the filter spans {} cells, but the image's {} is only {}", reach,
         axis == 0 ? "height" : "width", input);
  } else {
    placed.output = (input - reach) / placed.stride + 1;
  }
  return placed;
}

}  // namespace

PlacedWindow PlaceWindow(const Window& window, const Shape& image, int64_t filter_height,
                         int64_t filter_width) {
  return {PlaceAxis(window, 0, image[1], filter_height),
          PlaceAxis(window, 1, image[2], filter_width)};
}

}  // namespace octavo::ops
