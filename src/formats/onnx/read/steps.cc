#include "formats/onnx/read/steps.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "base/error.h"
#include "ops/elementwise/arithmetic.h"
#include "ops/elementwise/binary.h"
#include "ops/elementwise/conversion.h"
#include "ops/elementwise/logic.h"
#include "ops/elementwise/rectifier.h"
#include "ops/elementwise/unary.h"
#include "ops/movement/concatenation.h"
#include "ops/movement/gather.h"
#include "ops/movement/movement.h"
#include "ops/movement/repeat.h"
#include "ops/movement/reshape.h"
#include "ops/movement/shape.h"
#include "ops/movement/slice.h"
#include "ops/reduction/reduction.h"

namespace octavo::onnx {
namespace {

std::vector<int32_t> AxesInOrder(int rank) {
  std::vector<int32_t> order(rank);
  std::iota(order.begin(), order.end(), 0);
  return order;
}

// Spread for axes or a length that only a run knows.
ValueId SpreadAtRunTime(GraphBuilder& graph, ValueId entries, ValueId axes, ValueId defaults) {
  const ValueId all_axes = PositionsAlong(graph, defaults, 0);
  axes = graph.Step(ops::kGather, ops::Gather{.from_back = true}, {all_axes, axes});
  for (int entry = 0; entry < LengthOf(graph, entries); ++entry) {
    const ValueId axis = Pick(graph, axes, {entry});
    defaults = Choose(graph, ops::kEqual, all_axes, axis, Pick(graph, entries, {entry}), defaults);
  }
  return defaults;
}

}  // namespace

std::vector<int64_t> Count(int64_t begin, int64_t end) {
  std::vector<int64_t> numbers(std::max<int64_t>(end - begin, 0));
  std::iota(numbers.begin(), numbers.end(), begin);
  return numbers;
}

ValueId CastTo(GraphBuilder& graph, ValueId id, DataType type) {
  return graph.TypeOf(id) == type ? id : graph.Apply(ops::kCast, {id}, type);
}

ValueId ScalarLike(GraphBuilder& graph, ValueId id, float number) {
  return CastTo(graph, graph.Float(number), graph.TypeOf(id));
}

ValueId Plus(GraphBuilder& graph, ValueId a, ValueId b) {
  return graph.Step(ops::kAdd, ops::Arithmetic{}, {a, b});
}
ValueId Minus(GraphBuilder& graph, ValueId a, ValueId b) {
  return graph.Step(ops::kSub, ops::Arithmetic{}, {a, b});
}
ValueId Times(GraphBuilder& graph, ValueId a, ValueId b) {
  return graph.Step(ops::kMul, ops::Arithmetic{}, {a, b});
}
ValueId Over(GraphBuilder& graph, ValueId a, ValueId b) {
  return graph.Step(ops::kDiv, ops::Arithmetic{}, {a, b});
}

ValueId Scaled(GraphBuilder& graph, ValueId x, float factor) {
  return factor == 1 ? x : Times(graph, x, graph.Float(factor));
}

ValueId Magnitude(GraphBuilder& graph, ValueId x) {
  if (graph.TypeOf(x) == DataType::kFloat32) return graph.Apply(ops::kAbs, {x});
  return graph.Apply(ops::kMaximum, {x, graph.Apply(ops::kNeg, {x})});
}

ValueId Compare(GraphBuilder& graph, const OpDef& comparison, ValueId a, ValueId b) {
  return graph.Apply(comparison, {a, b}, DataType::kBool);
}

ValueId Item(GraphBuilder& graph, ValueId id, int axis, int64_t index) {
  // A dequantized constant is followed through a reshape.
  if (graph.HasRank(id) && graph.Dimensions(id)[AxisOf(graph, id, axis)].is(1) && index == 0)
    return graph.Step(ops::kSqueeze, ops::Squeeze{{axis}}, {id});
  return graph.Step(ops::kGather, ops::Gather{axis}, {id, graph.Integer(index)});
}

ValueId Stretch(GraphBuilder& graph, ValueId id, int axis, int64_t first, int64_t count) {
  std::vector<int64_t> begins(graph.RankOf(id));
  std::vector<int64_t> sizes(begins.size(), -1);
  begins[AxisOf(graph, id, axis)] = first;
  sizes[AxisOf(graph, id, axis)] = count;
  return graph.Apply(ops::kSlice, {id, graph.Integers(begins), graph.Integers(sizes)});
}

ValueId SumAlong(GraphBuilder& graph, ValueId id, ValueId axes, bool keep_dims) {
  return graph.Step(ops::kSum, ops::Reduction{keep_dims}, {id, axes});
}

ValueId Choose(GraphBuilder& graph, const OpDef& comparison, ValueId a, ValueId b, ValueId yes,
               ValueId no) {
  return graph.Apply(ops::kSelectV2, {Compare(graph, comparison, a, b), yes, no},
                     graph.TypeOf(yes));
}

int AxisOf(const GraphBuilder& graph, ValueId id, int64_t axis) {
  if (graph.HasRank(id)) return ResolveAxis(axis, graph.RankOf(id));
  ResolveAxis(axis, Shape::kMaxRank);
  return static_cast<int>(axis);
}

ValueId SizesOf(GraphBuilder& graph, ValueId id) {
  return graph.Apply(ops::kShape, {id}, DataType::kInt64);
}

ValueId SizesOf(GraphBuilder& graph, ValueId id, std::vector<int64_t> axes) {
  if (axes.empty()) return graph.Integers({});
  return Pick(graph, SizesOf(graph, id), std::move(axes));
}

ValueId SizesBetween(GraphBuilder& graph, ValueId id, int64_t begin, int64_t end) {
  return Sublist(graph, SizesOf(graph, id), begin, end);
}

ValueId SizeOfAxis(GraphBuilder& graph, ValueId id, int axis) {
  return graph.Step(ops::kGather, ops::Gather{.from_back = axis < 0},
                    {SizesOf(graph, id), graph.Integer(axis)});
}

ValueId PositionsAlong(GraphBuilder& graph, ValueId id, int axis) {
  return graph.Apply(ops::kRange,
                     {graph.Integer(0), SizeOfAxis(graph, id, axis), graph.Integer(1)});
}

ValueId ProductOf(GraphBuilder& graph, ValueId list, bool as_list) {
  return graph.Step(ops::kReduceProd, ops::Reduction{as_list}, {list, graph.Axes({0})});
}

ValueId Pick(GraphBuilder& graph, ValueId list, std::vector<int64_t> positions) {
  const ops::Gather gather{.from_back =
                               std::ranges::any_of(positions, [](int64_t at) { return at < 0; })};
  return graph.Step(ops::kGather, gather, {list, graph.Integers(std::move(positions))});
}

ValueId Join(GraphBuilder& graph, std::vector<ValueId> lists) {
  return graph.Step(ops::kConcatenation, ops::AlongAxis{}, std::move(lists));
}

ValueId Sublist(GraphBuilder& graph, ValueId list, int64_t begin, int64_t end) {
  if (begin == 0 && end == kListEnd) return list;
  if (!graph.HasFixedShape(list)) {
    return graph.Step(ops::kStridedSlice, ops::StridedSlice{},
                      {list, graph.Integers({begin}), graph.Integers({end}), graph.Integers({1})});
  }
  const int64_t length = LengthOf(graph, list);
  const auto place = [&](int64_t at) {
    return std::clamp<int64_t>(at < 0 ? at + length : at, 0, length);
  };
  const std::vector<int64_t> positions = Count(place(begin), place(end));
  return std::ssize(positions) == length ? list : Pick(graph, list, positions);
}

int LengthOf(const GraphBuilder& graph, ValueId list) {
  if (!graph.HasFixedShape(list)) Refuse("a list of axes or sizes whose length only a run shows");
  if (graph.RankOf(list) > 1 || graph.ShapeOf(list).count() > int64_t{2} * Shape::kMaxRank) {
    Fail("{} has shape {}, but must be a list for at most {} axes", Quoted(graph.value(list).name),
         octavo::ToString(graph.ShapeOf(list)), Shape::kMaxRank);
  }
  return static_cast<int>(graph.ShapeOf(list).count());
}

ValueId WithLength(GraphBuilder& graph, ValueId list, int length) {
  return graph.HasFixedShape(list) ? list : Reshaped(graph, list, graph.Integers({length}));
}

ValueId AxesFrom(GraphBuilder& graph, ValueId id, int first) {
  if (!graph.HasRank(id))
    return Sublist(graph, PositionsAlong(graph, SizesOf(graph, id), 0), first);
  const std::vector<int64_t> axes = Count(first, graph.RankOf(id));
  return graph.Axes({axes.begin(), axes.end()});
}

ValueId AxesFromFront(GraphBuilder& graph, ValueId axes, int rank) {
  if (!graph.value(axes).is_constant()) {
    return graph.Step(ops::kGather, ops::Gather{.from_back = true},
                      {graph.Integers(Count(0, rank)), axes});
  }
  std::vector<int64_t> listed = graph.ConstantIntegers(axes, "axes");
  for (int64_t& axis : listed) axis = ResolveAxis(axis, rank);
  return graph.Integers(std::move(listed));
}

ValueId Filled(GraphBuilder& graph, int length, int64_t entry) {
  return graph.Integers(std::vector<int64_t>(length, entry));
}

ValueId FilledLike(GraphBuilder& graph, ValueId list, int64_t entry) {
  if (graph.HasFixedShape(list)) return Filled(graph, LengthOf(graph, list), entry);
  return graph.Apply(ops::kFill, {SizesOf(graph, list), graph.Integer(entry)}, DataType::kInt64);
}

ValueId ForEachAxis(GraphBuilder& graph, ValueId id, int64_t entry) {
  return graph.HasRank(id) ? Filled(graph, graph.RankOf(id), entry)
                           : FilledLike(graph, SizesOf(graph, id), entry);
}

ValueId Spread(GraphBuilder& graph, ValueId entries, ValueId axes, ValueId defaults) {
  if (axes != kAbsent && graph.HasFixedShape(axes))
    entries = WithLength(graph, entries, LengthOf(graph, axes));
  const int count = LengthOf(graph, entries);
  if (axes == kAbsent) axes = graph.Integers(Count(0, count));
  axes = WithLength(graph, axes, count);
  if (LengthOf(graph, axes) != count)
    Fail("it has {} entries for {} axes", count, LengthOf(graph, axes));
  entries = CastTo(graph, entries, graph.TypeOf(defaults));
  if (graph.RankOf(entries) == 0) entries = WithTrailingAxes(graph, entries, 1);
  if (graph.RankOf(axes) == 0) axes = WithTrailingAxes(graph, axes, 1);
  if (!graph.value(axes).is_constant() || !graph.HasFixedShape(defaults)) {
    return SpreadAtRunTime(graph, entries, axes, defaults);
  }
  const int rank = LengthOf(graph, defaults);
  // Where each entry of the result is, in the defaults followed by the entries.
  std::vector<int64_t> sources = Count(0, rank);
  int64_t next = rank;
  for (const int64_t listed : graph.ConstantIntegers(axes, "axes")) {
    const int axis = ResolveAxis(listed, rank);
    if (std::exchange(sources[axis], next++) >= rank) Fail("axis {} is listed twice", axis);
  }
  if (sources == Count(rank, next) && count == rank) return entries;
  return Pick(graph, Join(graph, {defaults, entries}), sources);
}

ValueId Reshaped(GraphBuilder& graph, ValueId id, ValueId sizes) {
  return graph.Step(ops::kReshape, ops::Reshape{}, {id, sizes});
}

ValueId FlattenedFrom(GraphBuilder& graph, ValueId id, int first) {
  if (first == (graph.HasRank(id) ? graph.RankOf(id) - 1 : -1)) return id;
  const ValueId kept = SizesBetween(graph, id, 0, first);
  return Reshaped(graph, id,
                  Join(graph, {kept, ProductOf(graph, SizesBetween(graph, id, first), true)}));
}

ValueId WithTrailingAxes(GraphBuilder& graph, ValueId id, int count) {
  if (!graph.HasRank(id)) {
    for (; count > 0; --count) id = graph.Apply(ops::kExpandDims, {id, graph.Axes({-1})});
    return id;
  }
  std::vector<int32_t> order = AxesInOrder(graph.RankOf(id));
  order.resize(order.size() + count, GraphBuilder::kNewAxis);
  return graph.Transposed(id, order);
}

ValueId MovedAxis(GraphBuilder& graph, ValueId id, int from, int to) {
  std::vector<int32_t> order = AxesInOrder(graph.RankOf(id));
  order.erase(order.begin() + from);
  order.insert(order.begin() + to, from);
  return graph.Transposed(id, order);
}

// An open rank becomes three axes: all before this one, all after it, and itself.
ValueId RowsAlong(GraphBuilder& graph, ValueId id, int axis) {
  if (graph.HasRank(id)) return MovedAxis(graph, id, axis, graph.RankOf(id) - 1);
  if (axis == -1) return id;
  const ValueId sizes = Join(
      graph, {ProductOf(graph, SizesBetween(graph, id, 0, axis), true), SizesOf(graph, id, {axis}),
              ProductOf(graph, SizesBetween(graph, id, axis + 1), true)});
  return MovedAxis(graph, Reshaped(graph, id, sizes), 1, 2);
}

ValueId FromRows(GraphBuilder& graph, ValueId rows, ValueId source, int axis) {
  if (graph.HasRank(source)) return MovedAxis(graph, rows, graph.RankOf(source) - 1, axis);
  if (axis == -1) return rows;
  const ValueId sizes =
      Join(graph, {SizesBetween(graph, source, 0, axis), SizesOf(graph, rows, {2}),
                   SizesBetween(graph, source, axis + 1)});
  return Reshaped(graph, MovedAxis(graph, rows, 2, 1), sizes);
}

ValueId ChannelsLast(GraphBuilder& graph, ValueId image) {
  const int rank = graph.RankOf(image);
  if (rank == 3) return graph.Transposed(image, {0, GraphBuilder::kNewAxis, 2, 1});
  if (rank != 4) Refuse(Format("an input of rank {}: images have rank 3 or 4", rank));
  return graph.Transposed(image, {0, 2, 3, 1});
}

ValueId ChannelsFirst(GraphBuilder& graph, ValueId image, int rank) {
  if (rank == 3) image = graph.Step(ops::kSqueeze, ops::Squeeze{{1}}, {image});
  return MovedAxis(graph, image, rank - 1, 1);
}

}  // namespace octavo::onnx
