#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "formats/onnx/read/graph_builder.h"

// Steps that many mappings need. Lists of sizes are computed in the graph, so that they hold for
// every size of the inputs; where their operands are constants, so are they. They take a tensor of
// open rank too, unless they say otherwise. Its axes may count from the back.
namespace octavo::onnx {

// begin, begin + 1, and so on up to `end`.
std::vector<int64_t> Count(int64_t begin, int64_t end);

// The value itself if it has that type already.
ValueId CastTo(GraphBuilder& graph, ValueId id, DataType type);
// A scalar of the type that `id` has.
ValueId ScalarLike(GraphBuilder& graph, ValueId id, float number);

// For the operators with Arithmetic as their attributes.
ValueId Plus(GraphBuilder& graph, ValueId a, ValueId b);
ValueId Minus(GraphBuilder& graph, ValueId a, ValueId b);
ValueId Times(GraphBuilder& graph, ValueId a, ValueId b);
ValueId Over(GraphBuilder& graph, ValueId a, ValueId b);
ValueId Scaled(GraphBuilder& graph, ValueId x, float factor);
ValueId Magnitude(GraphBuilder& graph, ValueId x);
ValueId Compare(GraphBuilder& graph, const OpDef& comparison, ValueId a, ValueId b);
// One index along an axis, without that axis.
ValueId Item(GraphBuilder& graph, ValueId id, int axis, int64_t index);
// So many indices along an axis, or with -1 the rest. Refuses an open rank.
ValueId Stretch(GraphBuilder& graph, ValueId id, int axis, int64_t first, int64_t count);
ValueId SumAlong(GraphBuilder& graph, ValueId id, ValueId axes, bool keep_dims);
// `yes` where `comparison` holds between a and b, and `no` elsewhere.
ValueId Choose(GraphBuilder& graph, const OpDef& comparison, ValueId a, ValueId b, ValueId yes,
               ValueId no);

// Checks an axis of `id`, and counts it from the front if the rank is known.
int AxisOf(const GraphBuilder& graph, ValueId id, int64_t axis);
// Stands for the end of a list.
inline constexpr int64_t kListEnd = INT32_MAX;

// The int64 sizes of all axes, or of these.
ValueId SizesOf(GraphBuilder& graph, ValueId id);
ValueId SizesOf(GraphBuilder& graph, ValueId id, std::vector<int64_t> axes);
// Those from `begin` up to `end`, which are taken as by Sublist.
ValueId SizesBetween(GraphBuilder& graph, ValueId id, int64_t begin, int64_t end = kListEnd);
// The size of one axis, as a scalar.
ValueId SizeOfAxis(GraphBuilder& graph, ValueId id, int axis);

// 0, 1, and so on, for the length of an axis.
ValueId PositionsAlong(GraphBuilder& graph, ValueId id, int axis);

// As a list of one entry, or as a scalar.
ValueId ProductOf(GraphBuilder& graph, ValueId list, bool as_list);
ValueId Pick(GraphBuilder& graph, ValueId list, std::vector<int64_t> positions);
ValueId Join(GraphBuilder& graph, std::vector<ValueId> lists);
// Bounds may count from the back, and are clamped to the list.
ValueId Sublist(GraphBuilder& graph, ValueId list, int64_t begin, int64_t end = kListEnd);
// The length of a list with at most two entries for each axis. Refuses a list of open length.
int LengthOf(const GraphBuilder& graph, ValueId list);
// The list itself, unless its length is open. Then each run checks that it has this one.
ValueId WithLength(GraphBuilder& graph, ValueId list, int length);

// The list of the axes from `first` on.
ValueId AxesFrom(GraphBuilder& graph, ValueId id, int first);
// Checks that they are in range, too.
ValueId AxesFromFront(GraphBuilder& graph, ValueId axes, int rank);
// An int64 list of one repeated entry: so many times, as often as `list` has entries, and once for
// each axis.
ValueId Filled(GraphBuilder& graph, int length, int64_t entry);
ValueId FilledLike(GraphBuilder& graph, ValueId list, int64_t entry);
ValueId ForEachAxis(GraphBuilder& graph, ValueId id, int64_t entry);
// `defaults` has an entry for each axis of a tensor. Those of `axes` are replaced by `entries`.
// Without `axes`, the first ones are.
ValueId Spread(GraphBuilder& graph, ValueId entries, ValueId axes, ValueId defaults);

ValueId Reshaped(GraphBuilder& graph, ValueId id, ValueId sizes);
// With the axes from `first` on as one.
ValueId FlattenedFrom(GraphBuilder& graph, ValueId id, int first);
// With as many more axes of size 1 at the end.
ValueId WithTrailingAxes(GraphBuilder& graph, ValueId id, int count);
// Refuses an open rank.
ValueId MovedAxis(GraphBuilder& graph, ValueId id, int from, int to);
// With this axis last, for an operator that works on each row alone.
ValueId RowsAlong(GraphBuilder& graph, ValueId id, int axis);
// The reverse, for rows of any length that came from `source`.
ValueId FromRows(GraphBuilder& graph, ValueId rows, ValueId source, int axis);

// [N, C, H, W] as [N, H, W, C], and [N, C, W] as [N, 1, W, C]. Refuses other ranks.
ValueId ChannelsLast(GraphBuilder& graph, ValueId image);
// The reverse, for a tensor of this rank.
ValueId ChannelsFirst(GraphBuilder& graph, ValueId image, int rank);

}  // namespace octavo::onnx
