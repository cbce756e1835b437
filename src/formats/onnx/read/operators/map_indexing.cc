#include <algorithm>
#include <array>
#include <optional>

#include "base/error.h"
#include "formats/onnx/read/importer.h"
#include "formats/onnx/read/steps.h"
#include "ops/elementwise/binary.h"
#include "ops/elementwise/logic.h"
#include "ops/elementwise/unary.h"
#include "ops/movement/concatenation.h"
#include "ops/movement/gather.h"
#include "ops/movement/movement.h"
#include "ops/movement/pad.h"
#include "ops/movement/repeat.h"
#include "ops/movement/shape.h"
#include "ops/movement/slice.h"

namespace octavo::onnx {
namespace {

// Whether some entry of an integer tensor could be below `bound`.
bool MayBeBelow(Importer& node, ValueId integers, int64_t bound) {
  if (const Sizes* elements = node.facts().elements(integers)) {
    return !std::ranges::all_of(*elements,
                                [&](const Size& entry) { return AtMost(bound, entry).surely(); });
  }
  return !node.value(integers).is_constant() ||
         std::ranges::any_of(node.ConstantIntegers(integers, "indices"),
                             [=](int64_t entry) { return entry < bound; });
}

void MapSlice(Importer& node) {
  const ValueId input = node.Input(0);
  const ValueId axes = node.ListOperand("axes", 3);
  ValueId starts = node.RequiredList("starts", 1);
  // Lists of open length can only be for the first axes, as STRIDED_SLICE takes them.
  const bool as_listed = axes == kAbsent && !node.HasFixedShape(starts);
  const auto for_all_axes = [&](ValueId entries, int64_t elsewhere) {
    if (as_listed && entries != kAbsent) return CastTo(node, entries, DataType::kInt64);
    const ValueId defaults =
        as_listed ? FilledLike(node, starts, elsewhere) : ForEachAxis(node, input, elsewhere);
    return entries == kAbsent ? defaults : Spread(node, entries, axes, defaults);
  };
  const ValueId given_steps = node.ListOperand("steps", 4);
  const bool may_underrun =
      given_steps != kAbsent && MayBeBelow(node, given_steps, 0) && MayBeBelow(node, starts, -1);
  starts = for_all_axes(starts, 0);
  const ValueId ends = for_all_axes(node.RequiredList("ends", 2), kListEnd);
  const ValueId steps = for_all_axes(given_steps, 1);
  // Going backward from before the first element, ONNX still takes that one.
  if (may_underrun) {
    const ValueId sizes =
        node.Apply(ops::kSlice, {SizesOf(node, input), node.Integers({0}), SizesOf(node, starts)});
    starts = node.Apply(ops::kMaximum, {starts, node.Apply(ops::kNeg, {sizes})});
  }
  node.Finish(node.Step(ops::kStridedSlice, ops::StridedSlice{}, {input, starts, ends, steps}));
}

void MapGather(Importer& node) {
  const ops::Gather gather{.axis = node.Axis(node.Input(0), 0),
                           .from_back = MayBeBelow(node, node.Input(1), 0)};
  node.Finish(node.Step(ops::kGather, gather, {node.Input(0), node.Input(1)}));
}

// With the axis last, all the others are batch axes.
void MapGatherElements(Importer& node) {
  for (const size_t index : {0, 1})
    node.InputOfRank(index, node.facts().rank(node.Input(1 - index)));
  const int axis = node.Axis(node.Input(0), 0);
  const int last = node.RankOf(node.Input(0)) - 1;
  const ValueId table = MovedAxis(node, node.Input(0), axis, last);
  const ValueId indices = MovedAxis(node, node.Input(1), axis, last);
  const ValueId sizes = Join(node, {SizesOf(node, indices, Count(0, last)), node.Integers({-1})});
  const ValueId reached = node.Apply(ops::kSlice, {table, Filled(node, last + 1, 0), sizes});
  const ValueId picked = node.Step(ops::kGather, ops::Gather{last, last, true}, {reached, indices});
  node.Finish(MovedAxis(node, picked, last, axis));
}

// Positions in the leading axes of a table, with the negative ones counted from the front.
ValueId PositionsFromFront(Importer& node, ValueId table, ValueId indices) {
  if (node.facts().rank(indices) == 0) Fail("the indices are a scalar, but must have an axis");
  if (!MayBeBelow(node, indices, 0)) return indices;
  const ValueId depth = SizesOf(node, indices, {AxisOf(node, indices, -1)});
  const ValueId sizes = node.Apply(ops::kSlice, {SizesOf(node, table), node.Integers({0}), depth});
  return Choose(node, ops::kLess, indices, node.Integer(0), Plus(node, indices, sizes), indices);
}

// Puts each lookup's own position along the first axes before its indices.
ValueId WithBatchPositions(Importer& node, ValueId indices, int64_t batch_axes) {
  if (batch_axes == 0) return indices;
  const int last = node.RankOf(indices) - 1;
  if (batch_axes < 0 || batch_axes > last)
    Fail("attribute \"batch_dims\" is {}, but the indices have rank {}", batch_axes, last + 1);
  const ValueId sizes = Join(node, {SizesOf(node, indices, Count(0, last)), node.Integers({1})});
  std::vector<ValueId> parts;
  for (int axis = 0; axis < batch_axes; ++axis) {
    const ValueId positions =
        WithTrailingAxes(node, PositionsAlong(node, indices, axis), last - axis);
    parts.push_back(node.Apply(ops::kBroadcastTo, {positions, sizes}));
  }
  parts.push_back(indices);
  return node.Step(ops::kConcatenation, ops::AlongAxis{last}, parts);
}

void MapGatherNd(Importer& node) {
  const ValueId indices = WithBatchPositions(node, CastTo(node, node.Input(1), DataType::kInt64),
                                             node.attributes().Integer("batch_dims", 0));
  node.Finish(node.Apply(ops::kGatherNd,
                         {node.Input(0), PositionsFromFront(node, node.Input(0), indices)}));
}

void FinishScatter(Importer& node, ValueId indices) {
  const auto update = static_cast<ops::Update>(
      node.attributes().Choice("reduction", {"none", "add", "mul", "max", "min"}));
  node.Finish(
      node.Step(ops::kReplaceNd, update,
                {node.Input(0), PositionsFromFront(node, node.Input(0), indices), node.Input(2)}));
}

void MapScatterNd(Importer& node) {
  FinishScatter(node, CastTo(node, node.Input(1), DataType::kInt64));
}

// Each update keeps its own position along the other axes.
void MapScatterElements(Importer& node) {
  for (const size_t index : {0, 1})
    node.InputOfRank(index, node.facts().rank(node.Input(1 - index)));
  const int along = node.Axis(node.Input(0), 0);
  const ValueId indices = CastTo(node, node.Input(1), DataType::kInt64);
  const int rank = node.RankOf(indices);
  std::vector<ValueId> coordinates(rank, indices);
  for (int axis = 0; axis < rank; ++axis) {
    if (axis == along) continue;
    const ValueId own =
        WithTrailingAxes(node, PositionsAlong(node, indices, axis), rank - 1 - axis);
    coordinates[axis] = node.Apply(ops::kBroadcastTo, {own, SizesOf(node, indices)});
  }
  FinishScatter(node, node.Step(ops::kPack, ops::AlongAxis{rank}, coordinates));
}

void MapReverseSequence(Importer& node) {
  const int64_t batch = node.attributes().Integer("batch_axis", 1);
  if ((batch != 0 && batch != 1) || node.attributes().Integer("time_axis", 0) != 1 - batch)
    Fail("the axes of the batch and of time must be the first two");
  const int axis = AxisOf(node, node.Input(0), batch);
  const ValueId items = MovedAxis(node, node.Input(0), axis, 0);
  const ValueId times = PositionsAlong(node, items, AxisOf(node, items, 1));
  const ValueId lengths =
      WithTrailingAxes(node, CastTo(node, node.InputOfRank(1, 1), DataType::kInt64), 1);
  const ValueId mirrored = Minus(node, Minus(node, lengths, node.Integer(1)), times);
  const ValueId sources = Choose(node, ops::kLess, times, lengths, mirrored, times);
  node.Finish(
      MovedAxis(node, node.Step(ops::kGather, ops::Gather{1, 1}, {items, sources}), 0, axis));
}

void MapEyeLike(Importer& node) {
  const ValueId input = node.InputOfRank(0, 2);
  const ElementType type = ToElementType(
      node.attributes().Integer("dtype", static_cast<int64_t>(node.StoredTypeOf(input))));
  if (HeldAs(type) == DataType::kUnsupported) Refuse("a result of type " + ToString(type));
  const ValueId diagonals = Minus(node, PositionsAlong(node, input, 1),
                                  WithTrailingAxes(node, PositionsAlong(node, input, 0), 1));
  node.Finish(CastTo(
      node, Compare(node, ops::kEqual, diagonals, node.Integer(node.attributes().Integer("k", 0))),
      HeldAs(type)));
}

void MapOneHot(Importer& node) {
  const ValueId indices = CastTo(node, node.Input(0), DataType::kInt64);
  const ValueId depth = CastTo(node, node.Input(1), DataType::kInt64);
  const ValueId positions =
      Choose(node, ops::kLess, indices, node.Integer(0), Plus(node, indices, depth), indices);
  const auto choice = [&](int64_t index) {
    return node.Step(ops::kGather, ops::Gather{}, {node.Input(2), node.Integer(index)});
  };
  const int64_t axis = node.attributes().Integer("axis", -1);
  const ops::AlongAxis along{node.HasRank(indices) ? ResolveAxis(axis, node.RankOf(indices) + 1)
                                                   : axis};
  node.Finish(node.Step(ops::kOneHot, along, {positions, depth, choice(1), choice(0)},
                        node.TypeOf(node.Input(2))));
}

void MapTrilu(Importer& node) {
  const ValueId input = node.Input(0);
  const ValueId rows =
      WithTrailingAxes(node, PositionsAlong(node, input, AxisOf(node, input, -2)), 1);
  const ValueId diagonals = Minus(node, PositionsAlong(node, input, AxisOf(node, input, -1)), rows);
  const ValueId first = node.Has(1) ? node.Input(1) : node.Integer(0);
  const OpDef& kept = node.attributes().Flag("upper", true) ? ops::kGreaterEqual : ops::kLessEqual;
  node.Finish(Choose(node, kept, diagonals, first, input, ScalarLike(node, input, 0)));
}

// The amounts on each side, for every axis.
struct PadAmounts {
  ValueId before = kAbsent;
  ValueId after = kAbsent;
};

// Negative amounts crop. This takes them out of `pads`.
std::optional<PadAmounts> TakeCrops(Importer& node, PadAmounts& pads) {
  if (!MayBeBelow(node, pads.before, 0) && !MayBeBelow(node, pads.after, 0)) return std::nullopt;
  const auto take_negative = [&](ValueId& amounts) {
    const ValueId given = amounts;
    amounts = node.Apply(ops::kMaximum, {given, node.Integer(0)});
    return Minus(node, amounts, given);
  };
  return PadAmounts{take_negative(pads.before), take_negative(pads.after)};
}

ValueId Cropped(Importer& node, ValueId input, const std::optional<PadAmounts>& crops) {
  if (!crops) return input;
  const ValueId ends = Choose(node, ops::kEqual, crops->after, node.Integer(0),
                              node.Integer(kListEnd), node.Apply(ops::kNeg, {crops->after}));
  return node.Step(ops::kStridedSlice, ops::StridedSlice{},
                   {input, crops->before, ends, ForEachAxis(node, input, 1)});
}

// Looks each position of the result up, at the nearest edge or around the axis.
ValueId PadByLookup(Importer& node, ValueId input, const PadAmounts& pads, bool wraps) {
  for (int axis = 0; axis < node.RankOf(input); ++axis) {
    const auto amount = [&](ValueId amounts) {
      return node.Step(ops::kGather, ops::Gather{}, {amounts, node.Integer(axis)});
    };
    const ValueId before = node.Apply(ops::kNeg, {amount(pads.before)});
    const ValueId after = amount(pads.after);
    if (!MayBeBelow(node, Minus(node, before, after), 0)) continue;
    const ValueId size = SizeOfAxis(node, input, axis);
    ValueId sources = node.Apply(ops::kRange, {before, Plus(node, size, after), node.Integer(1)});
    if (wraps) {
      sources = node.Apply(ops::kFloorMod, {sources, size});
    } else {
      sources = node.Apply(ops::kMaximum, {sources, node.Integer(0)});
      sources = node.Apply(ops::kMinimum, {sources, Minus(node, size, node.Integer(1))});
    }
    input = node.Step(ops::kGather, ops::Gather{axis}, {input, sources});
  }
  return input;
}

PadAmounts ListedAmounts(Importer& node) {
  ValueId listed = node.RequiredList("pads", 1);
  const ValueId axes = node.ListOperand("axes", 3);
  if (axes == kAbsent && !node.HasFixedShape(listed)) {
    const ValueId sides =
        Reshaped(node, listed,
                 Join(node, {node.Integers({2}), SizesOf(node, SizesOf(node, node.Input(0)))}));
    const auto side = [&](int64_t row) {
      return node.Step(ops::kGather, ops::Gather{}, {sides, node.Integer(row)});
    };
    return {side(0), side(1)};
  }
  const int count = axes == kAbsent ? node.RankOf(node.InputOfRank(0, LengthOf(node, listed) / 2))
                                    : LengthOf(node, axes);
  listed = WithLength(node, listed, 2 * count);
  if (LengthOf(node, listed) != 2 * count)
    Fail("it has {} pads, but {} axes take {}", LengthOf(node, listed), count, 2 * count);
  const auto side = [&](int first) {
    return Spread(node, Pick(node, listed, Count(first, first + count)), axes,
                  ForEachAxis(node, node.Input(0), 0));
  };
  return {side(0), side(count)};
}

void MapPad(Importer& node) {
  enum class Mode : uint8_t { kConstant, kReflect, kEdge, kWrap };
  const auto mode =
      static_cast<Mode>(node.attributes().Choice("mode", {"constant", "reflect", "edge", "wrap"}));
  PadAmounts pads = ListedAmounts(node);
  const std::optional<PadAmounts> crops = TakeCrops(node, pads);
  const ValueId fill = node.attributes().Has("value")
                           ? node.Float(node.attributes().Float("value", 0))
                           : node.OptionalInput(2);
  const ValueId table = node.Step(ops::kPack, ops::AlongAxis{1}, {pads.before, pads.after});
  if (mode == Mode::kConstant) {
    // A crop may reach into the padding of the other side.
    const bool zeros = fill == kAbsent || node.ConstantFloat(fill) == 0.0F;
    const ValueId padded = zeros ? node.Apply(ops::kPad, {node.Input(0), table})
                                 : node.Apply(ops::kPadV2, {node.Input(0), table, fill});
    return node.Finish(Cropped(node, padded, crops));
  }
  const ValueId input = Cropped(node, node.Input(0), crops);
  node.Finish(mode == Mode::kReflect ? node.Step(ops::kMirrorPad, ops::MirrorPad{}, {input, table})
                                     : PadByLookup(node, input, pads, mode == Mode::kWrap));
}

}  // namespace

std::span<const Mapping> IndexingMappings() {
  static constexpr auto kMappings = std::to_array<Mapping>({
      {"EyeLike", MapEyeLike},
      {"Gather", MapGather},
      {"GatherElements", MapGatherElements},
      {"GatherND", MapGatherNd},
      {"OneHot", MapOneHot},
      {"Pad", MapPad},
      {"ReverseSequence", MapReverseSequence},
      {"Scatter", MapScatterElements},
      {"ScatterElements", MapScatterElements},
      {"ScatterND", MapScatterNd},
      {"Slice", MapSlice},
      {"Trilu", MapTrilu},
  });
  return kMappings;
}

}  // namespace octavo::onnx
