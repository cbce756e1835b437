#include <algorithm>
#include <array>

#include "base/error.h"
#include "formats/onnx/read/importer.h"
#include "formats/onnx/read/steps.h"
#include "ops/elementwise/binary.h"
#include "ops/elementwise/logic.h"
#include "ops/movement/concatenation.h"
#include "ops/movement/gather.h"
#include "ops/movement/movement.h"
#include "ops/movement/repeat.h"
#include "ops/movement/reshape.h"
#include "ops/movement/shape.h"
#include "ops/movement/slice.h"
#include "ops/movement/split.h"
#include "ops/movement/transpose.h"
#include "ops/reduction/ranking.h"
#include "ops/reduction/reduction.h"

namespace octavo::onnx {
namespace {

void MapConstant(Importer& node) {
  const Attributes& attributes = node.attributes();
  if (attributes.Has("value")) return node.Finish(node.TensorAttribute("value"));
  if (attributes.Has("value_float"))
    return node.Finish(node.Float(attributes.Float("value_float", 0)));
  if (attributes.Has("value_floats"))
    return node.Finish(node.Floats(attributes.Floats("value_floats")));
  if (attributes.Has("value_int"))
    return node.Finish(node.Integer(attributes.Integer("value_int")));
  if (attributes.Has("value_ints"))
    return node.Finish(node.Integers(attributes.Integers("value_ints")));
  if (!attributes.FirstUnread()) Fail("it has no value");
}

void MapConstantOfShape(Importer& node) {
  const ValueId element =
      node.attributes().Has("value") ? node.TensorAttribute("value") : node.Float(0);
  const ValueId scalar = Reshaped(node, element, node.Integers({}));
  node.Finish(node.Apply(ops::kFill, {node.Input(0), scalar}, node.TypeOf(scalar)));
}

void MapDropout(Importer& node) {
  if (node.Has(2)) {
    const Value& training = node.value(node.Input(2));
    if (!training.data || std::ranges::any_of(training.data->span(),
                                              [](std::byte flag) { return flag != std::byte{}; })) {
      Refuse("input \"training_mode\", unless it is a constant false");
    }
  }
  node.attributes().Ignore("ratio");
  node.attributes().Ignore("seed");
  node.Finish(node.Input(0));
  if (!node.Wants(1)) return;
  const DataType type = node.opset() < 10 ? DataType::kFloat32 : DataType::kBool;
  node.Finish(node.Apply(
      ops::kFill, {SizesOf(node, node.Input(0)), CastTo(node, node.Integer(1), type)}, type));
}

void MapShape(Importer& node) {
  node.Finish(SizesBetween(node, node.Input(0), node.attributes().Integer("start", 0),
                           node.attributes().Integer("end", kListEnd)));
}

void MapRange(Importer& node) {
  node.attributes().Ignore("stash_type");
  const ValueId start = node.Input(0);
  const ValueId step = node.Input(2);
  // A step that leads away from the limit gives nothing.
  ValueId limit = node.Apply(ops::kMaximum, {node.Input(1), start});
  const ValueId rises =
      node.Apply(ops::kGreater, {step, ScalarLike(node, step, 0)}, DataType::kBool);
  if (!node.value(rises).is_constant() || node.ShapeOf(rises).count() != 1 ||
      !node.value(rises).values<bool>()[0]) {
    limit = node.Apply(ops::kSelectV2,
                       {rises, limit, node.Apply(ops::kMinimum, {node.Input(1), start})},
                       node.TypeOf(limit));
  }
  node.Finish(node.Steps(ops::kRange, NoAttributes{}, {start, limit, step}, {{node.TypeOf(start)}},
                         Rounding::kHalfEven)[0]);
}

// A 0 among the new sizes stands for the input's size. One that follows from open sizes is taken as
// it is: if that comes to 0, only an empty tensor can be reshaped.
ValueId WithCopiedSizes(Importer& node, ValueId input, ValueId sizes) {
  const auto choose = [&](ValueId sought, ValueId copies) {
    return Choose(node, ops::kEqual, sizes, sought, copies, sizes);
  };
  if (!node.HasFixedShape(sizes)) {
    const ValueId padded = Join(node, {SizesOf(node, input), FilledLike(node, sizes, 0)});
    return choose(node.Integer(0),
                  node.Apply(ops::kSlice, {padded, node.Integers({0}), SizesOf(node, sizes)}));
  }
  const int length = LengthOf(node, sizes);
  const Sizes* known = node.facts().elements(sizes);
  // No size is as low as this.
  constexpr int64_t kNever = INT32_MIN;
  std::vector<int64_t> sought(length, kNever);
  for (int axis = 0; axis < length; ++axis) {
    if (known == nullptr || (*known)[axis].is(0) || (*known)[axis].is_unknown()) sought[axis] = 0;
  }
  if (std::ranges::count(sought, 0) == 0) return sizes;
  const ValueId padded = Join(node, {SizesOf(node, input), Filled(node, length, 0)});
  return choose(node.Integers(sought), Pick(node, padded, Count(0, length)));
}

void MapReshape(Importer& node) {
  const ValueId input = node.Input(0);
  const ValueId sizes = CastTo(node, node.RequiredList("shape", 1), DataType::kInt64);
  node.Finish(
      Reshaped(node, input,
               node.attributes().Flag("allowzero") ? sizes : WithCopiedSizes(node, input, sizes)));
}

void MapFlatten(Importer& node) {
  const ValueId input = node.Input(0);
  const int64_t axis = node.attributes().Integer("axis", 1);
  if (node.HasRank(input) && axis != node.RankOf(input)) node.Axis(input, 1);
  const ValueId rows = ProductOf(node, SizesBetween(node, input, 0, axis), true);
  const ValueId columns = ProductOf(node, SizesBetween(node, input, axis), true);
  node.Finish(Reshaped(node, input, Join(node, {rows, columns})));
}

// `ones` with a 0 for each of `axes`.
ValueId Unlisted(Importer& node, ValueId axes, ValueId ones) {
  return Spread(node, FilledLike(node, axes, 0), axes, ones);
}

void MapSqueeze(Importer& node) {
  const ValueId input = node.Input(0);
  const ValueId axes = node.ListOperand("axes", 1);
  if (axes == kAbsent || node.value(axes).is_constant()) {
    ops::Squeeze squeeze;
    if (axes != kAbsent) squeeze.axes = node.ConstantIntegers(axes, "axes");
    for (int64_t& axis : squeeze.axes) axis = AxisOf(node, input, axis);
    return node.Finish(node.Step(ops::kSqueeze, squeeze, {input}));
  }
  const ValueId ones = ForEachAxis(node, input, 1);
  const ValueId count = Minus(node, SizeOfAxis(node, ones, 0), node.Integer(LengthOf(node, axes)));
  const ValueId kept = node.Steps(ops::kTopK, NoAttributes{}, {Unlisted(node, axes, ones), count},
                                  {{DataType::kInt64}, {DataType::kInt32}})[1];
  node.Finish(
      Reshaped(node, input, node.Step(ops::kGather, ops::Gather{}, {SizesOf(node, input), kept})));
}

void MapUnsqueeze(Importer& node) {
  const ValueId input = node.Input(0);
  const ValueId axes = node.RequiredList("axes", 1);
  if (!node.HasRank(input) && LengthOf(node, axes) == 1) {
    return node.Finish(node.Apply(ops::kExpandDims, {input, axes}));
  }
  const ValueId old =
      Unlisted(node, axes, Join(node, {ForEachAxis(node, input, 1), FilledLike(node, axes, 1)}));
  // For each axis of the result, the input's axis counted from 1, or 0 for a new one.
  const ValueId sources =
      Times(node, old, node.Step(ops::kCumsum, ops::Cumsum{}, {old, node.Integer(0)}));
  if (!node.value(sources).is_constant()) {
    const ValueId sizes = Join(node, {node.Integers({1}), SizesOf(node, input)});
    return node.Finish(
        Reshaped(node, input, node.Step(ops::kGather, ops::Gather{}, {sizes, sources})));
  }
  std::vector<int32_t> order;
  for (const int64_t source : node.ConstantIntegers(sources, "axes")) {
    order.push_back(source == 0 ? Importer::kNewAxis : static_cast<int32_t>(source - 1));
  }
  node.Finish(node.Transposed(input, order));
}

void MapTranspose(Importer& node) {
  const ValueId input = node.Input(0);
  if (!node.HasRank(input) && !node.attributes().Has("perm")) {
    const ValueId order = node.Apply(ops::kReverseV2, {AxesFrom(node, input, 0), node.Axes({0})});
    return node.Finish(node.Apply(ops::kTranspose, {input, order}));
  }
  const int64_t rank =
      node.HasRank(input) ? node.RankOf(input) : std::ssize(node.attributes().Integers("perm"));
  std::vector<int64_t> axes = Count(0, rank);
  std::ranges::reverse(axes);
  const std::vector<int64_t> listed = node.attributes().Integers("perm", axes);
  if (!std::ranges::is_permutation(listed, axes)) {
    Fail("attribute \"perm\" must list each of the input's {} axes once", rank);
  }
  node.Finish(node.Transposed(input, {listed.begin(), listed.end()}));
}

void MapExpand(Importer& node) {
  const ValueId sizes =
      node.Apply(ops::kBroadcastArgs, {SizesOf(node, node.Input(0)), node.Input(1)});
  node.Finish(node.Apply(ops::kBroadcastTo, {node.Input(0), sizes}));
}

void MapConcat(Importer& node) {
  const int axis = node.Axis(node.Input(0), {});
  std::vector<ValueId> parts;
  for (size_t index = 0; index < node.inputs().size(); ++index) parts.push_back(node.Input(index));
  node.Finish(node.Step(ops::kConcatenation, ops::AlongAxis{axis}, std::move(parts)));
}

void MapSplit(Importer& node) {
  const ValueId input = node.Input(0);
  const int axis = node.Axis(input, 0);
  const auto count = static_cast<int64_t>(node.output_count());
  const std::vector<TensorType> types(count, {node.TypeOf(input)});
  ValueId sizes = node.ListOperand("split", 1);
  if (node.attributes().Has("num_outputs")) {
    if (node.attributes().Integer("num_outputs") != count)
      Fail("attribute \"num_outputs\" is not the number of its outputs");
    // The last part may be smaller.
    const ValueId rounded_up = Plus(node, SizesOf(node, input, {axis}), node.Integer(count - 1));
    std::vector<ValueId> parts(count - 1,
                               node.Apply(ops::kFloorDiv, {rounded_up, node.Integer(count)}));
    parts.push_back(node.Integers({-1}));
    sizes = Join(node, parts);
  }
  const ValueId along = node.Axes({axis});
  for (const ValueId part :
       sizes == kAbsent ? node.Steps(ops::kSplit, NoAttributes{}, {along, input}, types)
                        : node.Steps(ops::kSplitV, NoAttributes{}, {input, sizes, along}, types)) {
    node.Finish(part);
  }
}

}  // namespace

std::span<const Mapping> ShapeMappings() {
  static constexpr auto kMappings = std::to_array<Mapping>({
      {"Concat", MapConcat},
      {"Constant", MapConstant},
      {"ConstantOfShape", MapConstantOfShape},
      {"Dropout", MapDropout},
      {"Expand", MapExpand},
      {"Flatten", MapFlatten},
      {"Identity", [](Importer& node) { node.Finish(node.Input(0)); }},
      {"Range", MapRange},
      {"Reshape", MapReshape},
      {"Shape", MapShape},
      {"Size",
       [](Importer& node) { node.Finish(ProductOf(node, SizesOf(node, node.Input(0)), false)); }},
      {"Split", MapSplit},
      {"Squeeze", MapSqueeze},
      {"Tile",
       [](Importer& node) {
         node.Finish(node.Apply(ops::kTile, {node.Input(0), node.Input(1)}));
       }},
      {"Transpose", MapTranspose},
      {"Unsqueeze", MapUnsqueeze},
  });
  return kMappings;
}

}  // namespace octavo::onnx
