#include <array>

#include "base/error.h"
#include "formats/onnx/read/importer.h"
#include "formats/onnx/read/steps.h"
#include "ops/elementwise/binary.h"
#include "ops/layers/batch_matmul.h"
#include "ops/layers/sampling.h"
#include "ops/movement/concatenation.h"
#include "ops/movement/movement.h"
#include "ops/movement/repeat.h"
#include "ops/movement/shape.h"

namespace octavo::onnx {
namespace {

void MapGridSample(Importer& node) {
  const Attributes& attributes = node.attributes();
  using enum ops::GridSample::Filter;
  constexpr std::array kFilters = {kLinear, kNearest, kCubic, kLinear, kCubic};
  const ops::GridSample sample{
      kFilters.at(attributes.Choice("mode", {"linear", "nearest", "cubic", "bilinear", "bicubic"})),
      static_cast<ops::GridSample::Outside>(
          attributes.Choice("padding_mode", {"zeros", "border", "reflection"})),
      attributes.Flag("align_corners")};
  node.Finish(node.Step(ops::kGridSample, sample, {node.Input(0), node.Input(1)}));
}

void MapAffineGrid(Importer& node) {
  const ValueId matrices = node.InputOfRank(0, 3);
  const ValueId size = node.RequiredList("size", 1);
  const int axes = LengthOf(node, size) - 2;
  if (axes != 2 && axes != 3) Fail("the size has {} entries, but must have 4 or 5", axes + 2);
  const bool corners = node.attributes().Flag("align_corners");
  const ValueId area = Sublist(node, size, 2);
  std::vector<ValueId> coordinates;
  for (int axis = axes; axis-- > 0;) {
    const ValueId count = Item(node, area, 0, axis);
    const ValueId cells =
        CastTo(node, node.Apply(ops::kRange, {node.Integer(0), count, node.Integer(1)}),
               DataType::kFloat32);
    const ValueId length = CastTo(node, count, DataType::kFloat32);
    const ValueId last = Minus(node, length, node.Float(1));
    const ValueId span = corners ? node.Apply(ops::kMaximum, {last, node.Float(1)}) : length;
    const ValueId line = Over(node, Minus(node, Scaled(node, cells, 2), last), span);
    coordinates.push_back(
        node.Apply(ops::kBroadcastTo, {WithTrailingAxes(node, line, axes - 1 - axis), area}));
  }
  coordinates.push_back(node.Apply(ops::kBroadcastTo, {node.Float(1), area}));
  const ValueId points = Reshaped(node, node.Step(ops::kPack, ops::AlongAxis{axes}, coordinates),
                                  node.Integers({1, -1, axes + 1}));
  const ValueId moved =
      node.Step(ops::kBatchMatMul, ops::BatchMatMul{.transpose_right = true}, {points, matrices});
  node.Finish(Reshaped(node, moved,
                       Join(node, {SizesOf(node, matrices, {0}), area, node.Integers({axes})})));
}

void MapRoiAlign(Importer& node) {
  const Attributes& attributes = node.attributes();
  const bool half_pixel =
      node.opset() >= 16 &&
      attributes.Choice("coordinate_transformation_mode", {"half_pixel", "output_half_pixel"}) == 0;
  const ops::RegionAlign align{attributes.Integer("output_height", 1),
                               attributes.Integer("output_width", 1),
                               attributes.Integer("sampling_ratio", 0),
                               attributes.Float("spatial_scale", 1),
                               half_pixel,
                               attributes.Choice("mode", {"avg", "max"}) == 1};
  node.Finish(node.Step(ops::kRegionAlign, align, {node.Input(0), node.Input(1), node.Input(2)}));
}

}  // namespace

std::span<const Mapping> SamplingMappings() {
  static constexpr auto kMappings = std::to_array<Mapping>({
      {"AffineGrid", MapAffineGrid},
      {"GridSample", MapGridSample},
      {"RoiAlign", MapRoiAlign},
  });
  return kMappings;
}

}  // namespace octavo::onnx
