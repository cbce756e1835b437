#include "runtime/image_advice.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "base/format.h"
#include "base/image_axes.h"
#include "base/spelling.h"

namespace octavo {
namespace {

// A network that halves an image and doubles it again needs a multiple of its whole stride. One
// that flattens it, or adds positions to it, needs the size that it was trained on.
std::vector<std::pair<int64_t, int64_t>> LikelySizes(int64_t height, int64_t width) {
  std::vector<std::pair<int64_t, int64_t>> sizes;
  for (const int64_t stride : {32, 64, 128}) {
    const auto nearest = [stride](int64_t side) {
      return std::max<int64_t>((side + stride / 2) / stride, 1) * stride;
    };
    sizes.emplace_back(nearest(height), nearest(width));
  }
  for (const int64_t side : {224, 256, 299, 320, 384, 416, 512, 518, 640, 128, 112, 96, 64, 32, 28})
    sizes.emplace_back(side, side);
  return sizes;
}

std::optional<ImageAxes> OpenImageAxes(const Value& input, const Shape& given) {
  if (input.open_rank || given.rank() != 4) return std::nullopt;
  const std::optional<ImageAxes> axes = FindImageAxes(given);
  const auto is_open = [&](int axis) { return input.type.shape[axis] == Shape::kOpen; };
  return axes && (is_open(axes->height) || is_open(axes->width)) ? axes : std::nullopt;
}

}  // namespace

std::optional<std::string> AdviseOnImageSize(const Graph& graph, std::span<const TensorView> inputs,
                                             FunctionRef<bool(std::span<const TensorView>)> fits) {
  const auto axes_of = [&](size_t index) {
    return OpenImageAxes(graph.values[graph.inputs[index]], inputs[index].shape);
  };
  size_t first = 0;
  while (first < inputs.size() && !axes_of(first)) ++first;
  const std::optional<ImageAxes> axes = first < inputs.size() ? axes_of(first) : std::nullopt;
  if (!axes) return std::nullopt;

  const Shape& given = inputs[first].shape;
  const auto advice = [&](std::string_view example) {
    return Format(
        "input {} is an image of {}x{}, which the model cannot take. It needs the height and width "
        "that it was made for{}. To scale images as they are read, give both to {}",
        Quoted(graph.values[graph.inputs[first]].name), given[axes->height], given[axes->width],
        example, OptionName("resize"));
  };
  std::vector<TensorView> trial(inputs.begin(), inputs.end());
  for (const auto& [height, width] : LikelySizes(given[axes->height], given[axes->width])) {
    for (size_t index = first; index < inputs.size(); ++index) {
      const std::optional<ImageAxes> own = axes_of(index);
      if (!own) continue;
      const Shape& declared = graph.values[graph.inputs[index]].type.shape;
      if (declared[own->height] == Shape::kOpen) trial[index].shape[own->height] = height;
      if (declared[own->width] == Shape::kOpen) trial[index].shape[own->width] = width;
    }
    const Shape& shape = trial[first].shape;
    if (fits(trial))
      return advice(Format("; {}x{} would fit", shape[axes->height], shape[axes->width]));
  }
  return advice("");
}

}  // namespace octavo
