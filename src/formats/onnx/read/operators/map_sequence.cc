// Sequences of tensors, in the two forms that Importer::AddList describes.
#include <array>
#include <optional>

#include "base/error.h"
#include "formats/onnx/read/importer.h"
#include "formats/onnx/read/steps.h"
#include "formats/onnx/tensors.h"
#include "ops/movement/concatenation.h"
#include "ops/movement/gather.h"
#include "ops/movement/movement.h"
#include "ops/movement/reshape.h"
#include "ops/movement/slice.h"
#include "ops/movement/split.h"

namespace octavo::onnx {
namespace {

// Longer sequences are tensors, so that building one item by item takes no more than linear time.
constexpr int64_t kLongestList = 1024;

// The list at input 0 and the place in it that an input names, if both are known.
struct Place {
  std::vector<ValueId> items;
  int64_t index = 0;
};

std::optional<Place> KnownPlace(Importer& node, size_t input, int64_t beyond) {
  const std::vector<ValueId>* items = node.ListOf(node.Input(0));
  if (items == nullptr || std::ssize(*items) > kLongestList ||
      (node.Has(input) && !node.value(node.Input(input)).is_constant())) {
    return std::nullopt;
  }
  const int64_t length = std::ssize(*items);
  const std::vector<int64_t> given = node.Has(input)
                                         ? node.ConstantIntegers(node.Input(input), "position")
                                         : std::vector{length + beyond - 1};
  if (given.size() != 1 || given[0] < -length || given[0] >= length + beyond)
    Fail("the position is not one in a sequence of length {}", length);
  return Place{*items, given[0] < 0 ? given[0] + length : given[0]};
}

// The items before the position and those from it on, where only a run knows either.
std::array<ValueId, 2> Parted(Importer& node, ValueId stack, ValueId position) {
  position = Reshaped(node, CastTo(node, position, DataType::kInt64), node.Integers({1}));
  const auto slice = [&](ValueId begin, ValueId end) {
    return node.Step(ops::kStridedSlice, ops::StridedSlice{},
                     {stack, begin, end, node.Integers({1})});
  };
  return {slice(node.Integers({0}), position), slice(position, node.Integers({kListEnd}))};
}

void MapEmpty(Importer& node) {
  const ElementType type = ToElementType(node.attributes().Integer("dtype", 1));
  if (HeldAs(type) == DataType::kUnsupported) Refuse("tensors of type " + ToString(type));
  node.Finish(node.AddList({}, HeldAs(type)));
}

void MapConstruct(Importer& node) {
  std::vector<ValueId> items = {node.Input(0)};
  while (items.size() < node.inputs().size()) items.push_back(node.Input(items.size()));
  node.Finish(node.AddList(items, node.TypeOf(items[0])));
}

void MapInsert(Importer& node) {
  const ValueId item = node.Input(1);
  if (std::optional<Place> place = KnownPlace(node, 2, 1)) {
    place->items.insert(place->items.begin() + place->index, item);
    return node.Finish(node.AddList(place->items, node.TypeOf(item)));
  }
  // An empty sequence has no rank, so it takes the item's sizes. The join fails if they differ.
  const ValueId stack = node.Stacked(node.Input(0));
  const ValueId sizes = SizesOf(node, item);
  const ValueId shape =
      node.Step(ops::kStridedSlice, ops::StridedSlice{},
                {Join(node, {SizesOf(node, stack), sizes}), node.Integers({0}),
                 Plus(node, SizesOf(node, sizes), node.Integer(1)), node.Integers({1})});
  const ValueId others = Reshaped(node, stack, shape);
  const ValueId added = node.Apply(ops::kExpandDims, {item, node.Axes({0})});
  if (!node.Has(2)) return node.Finish(Join(node, {others, added}));
  const auto [before, after] = Parted(node, others, node.Input(2));
  node.Finish(Join(node, {before, added, after}));
}

void MapErase(Importer& node) {
  if (std::optional<Place> place = KnownPlace(node, 1, 0)) {
    place->items.erase(place->items.begin() + place->index);
    return node.Finish(node.AddList(place->items, node.TypeOf(node.Input(0))));
  }
  const auto [before, after] =
      Parted(node, node.Stacked(node.Input(0)), node.Has(1) ? node.Input(1) : node.Integer(-1));
  node.Finish(Join(node, {before, Parted(node, after, node.Integer(1))[1]}));
}

void MapAt(Importer& node) {
  const ValueId position = node.Input(1);
  if (const std::optional<Place> place = KnownPlace(node, 1, 0))
    return node.Finish(place->items[place->index]);
  node.Finish(
      node.Step(ops::kGather, ops::Gather{.from_back = true},
                {node.Stacked(node.Input(0)), Reshaped(node, position, node.Integers({}))}));
}

void MapLength(Importer& node) {
  const std::vector<ValueId>* items = node.ListOf(node.Input(0));
  node.Finish(items != nullptr ? node.Integer(std::ssize(*items))
                               : SizeOfAxis(node, node.Input(0), 0));
}

void MapConcatFrom(Importer& node) {
  const int64_t listed = node.attributes().Integer("axis");
  const bool new_axis = node.attributes().Flag("new_axis");
  if (const std::vector<ValueId>* items = node.ListOf(node.Input(0))) {
    if (items->empty()) Fail("the sequence is empty");
    return node.Finish(
        node.Step(new_axis ? ops::kPack : ops::kConcatenation, ops::AlongAxis{listed}, *items));
  }
  // As [items, axes before, the rest], the first two change places. The rank may be open.
  const ValueId stack = node.Input(0);
  const ValueId length = SizesOf(node, stack, {0});
  const ValueId sizes = SizesBetween(node, stack, 1);
  const int64_t axis = !new_axis || listed >= 0 ? listed : listed == -1 ? kListEnd : listed + 1;
  const ValueId before = Sublist(node, sizes, 0, axis);
  ValueId rest = Sublist(node, sizes, axis);
  const ValueId blocks =
      Reshaped(node, stack,
               Join(node, {length, ProductOf(node, before, true), ProductOf(node, rest, true)}));
  rest = new_axis
             ? Join(node, {length, rest})
             : Join(node, {Times(node, length, Pick(node, rest, {0})), Sublist(node, rest, 1)});
  node.Finish(Reshaped(node, MovedAxis(node, blocks, 0, 1), Join(node, {before, rest})));
}

void MapSplitTo(Importer& node) {
  const ValueId input = node.Input(0);
  const int axis = node.Axis(input, 0);
  const bool keeps_axis = node.attributes().Flag("keepdims", true) || node.Has(1);
  ValueId sizes = node.Has(1) ? node.Input(1) : node.Integer(1);
  const Size length = node.Dimensions(input)[axis];
  if (node.RankOf(sizes) == 0) {
    const int64_t step = node.ConstantIntegers(sizes, "split")[0];
    if (step < 1) Fail("input \"split\" is {}, but must be positive", step);
    if (step == 1 && (!length.is_fixed() || length.number() > kLongestList)) {
      const ValueId stack = MovedAxis(node, input, axis, 0);
      return node.Finish(keeps_axis ? node.Apply(ops::kExpandDims, {stack, node.Axes({axis + 1})})
                                    : stack);
    }
    if (!length.is_fixed() || length.number() / step > kLongestList)
      Refuse("this \"split\" of an axis of open or great size");
    std::vector<int64_t> listed(length.number() / step, step);
    if (length.number() % step != 0) listed.push_back(length.number() % step);
    sizes = node.Integers(listed);
  }
  if (!node.HasFixedShape(sizes) || node.ShapeOf(sizes).count() > kLongestList + 1)
    Refuse("a \"split\" whose length is open or great");
  std::vector<ValueId> parts =
      node.Steps(ops::kSplitV, NoAttributes{}, {input, sizes, node.Axes({axis})},
                 std::vector<TensorType>(node.ShapeOf(sizes).count(), {node.TypeOf(input)}));
  for (ValueId& part : parts) part = keeps_axis ? part : Item(node, part, axis, 0);
  node.Finish(node.AddList(parts, node.TypeOf(input)));
}

}  // namespace

std::span<const Mapping> SequenceMappings() {
  static constexpr auto kMappings = std::to_array<Mapping>({
      {"ConcatFromSequence", MapConcatFrom},
      {"SequenceAt", MapAt},
      {"SequenceConstruct", MapConstruct},
      {"SequenceEmpty", MapEmpty},
      {"SequenceErase", MapErase},
      {"SequenceInsert", MapInsert},
      {"SequenceLength", MapLength},
      {"SplitToSequence", MapSplitTo},
  });
  return kMappings;
}

}  // namespace octavo::onnx
