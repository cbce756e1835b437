// Operators whose results have a size that depends on the data.
#include <array>

#include "formats/onnx/read/importer.h"
#include "formats/onnx/read/steps.h"
#include "ops/layers/suppression.h"
#include "ops/movement/gather.h"
#include "ops/movement/reshape.h"
#include "ops/movement/slice.h"
#include "ops/reduction/finding.h"

namespace octavo::onnx {
namespace {

ValueId AsVector(Importer& node, ValueId id) {
  return node.facts().rank(id) == 1 ? id : Reshaped(node, id, node.Integers({-1}));
}

void MapNonZero(Importer& node) {
  ValueId input = node.Input(0);
  // As in NumPy and ONNX Runtime, a scalar counts as a vector.
  if (node.facts().rank(input) == 0) input = AsVector(node, input);
  node.Finish(node.Transposed(node.Apply(ops::kNonZero, {input}, DataType::kInt64), {1, 0}));
}

void MapCompress(Importer& node) {
  const bool has_axis = node.attributes().Has("axis");
  const ValueId input = has_axis ? node.Input(0) : AsVector(node, node.Input(0));
  const int axis = has_axis ? node.Axis(input, 0) : 0;
  ValueId condition = AsVector(node, node.Input(1));
  // What a condition has beyond the end of the axis is ignored.
  if (!node.HasRank(input) ||
      !AtMost(node.Dimensions(condition)[0], node.Dimensions(input)[axis]).surely()) {
    const ValueId end = SizesOf(node, input, {axis});
    condition = node.Step(ops::kStridedSlice, ops::StridedSlice{},
                          {condition, node.Integers({0}), end, node.Integers({1})});
  }
  const ValueId positions = node.Step(ops::kSqueeze, ops::Squeeze{{1}},
                                      {node.Apply(ops::kNonZero, {condition}, DataType::kInt64)});
  node.Finish(node.Step(ops::kGather, ops::Gather{axis}, {input, positions}));
}

void MapUnique(Importer& node) {
  const bool has_axis = node.attributes().Has("axis");
  const int axis = has_axis ? node.Axis(node.Input(0), 0) : 0;
  const ValueId rows =
      has_axis ? MovedAxis(node, node.Input(0), axis, 0) : AsVector(node, node.Input(0));
  const ops::Unique unique{node.attributes().Flag("sorted", true)};
  const TensorType values{node.TypeOf(rows)};
  const TensorType indices{DataType::kInt64};
  // A .tflite file can hold this form.
  if (!unique.sorted && !node.Wants(1) && !node.Wants(3) && node.RankOf(rows) == 1 &&
      ops::kUnique.types.contains(values.dtype)) {
    const auto found = node.Steps(ops::kUnique, NoAttributes{}, {rows}, {values, indices});
    for (const ValueId id : {found[0], kAbsent, found[1]}) node.Finish(id);
    return;
  }
  const auto found =
      node.Steps(ops::kUniqueRows, unique, {rows}, {values, indices, indices, indices});
  for (const ValueId id : {MovedAxis(node, found[0], 0, axis), found[2], found[1], found[3]}) {
    node.Finish(id);
  }
}

void MapNonMaxSuppression(Importer& node) {
  node.Finish(node.Step(ops::kNonMaxSuppression,
                        ops::Suppression{node.attributes().Flag("center_point_box")},
                        {node.Input(0), node.Input(1), node.OptionalInput(2), node.OptionalInput(3),
                         node.OptionalInput(4)},
                        DataType::kInt64));
}

}  // namespace

std::span<const Mapping> SelectionMappings() {
  static constexpr auto kMappings = std::to_array<Mapping>({
      {"Compress", MapCompress},
      {"NonMaxSuppression", MapNonMaxSuppression},
      {"NonZero", MapNonZero},
      {"Unique", MapUnique},
  });
  return kMappings;
}

}  // namespace octavo::onnx
