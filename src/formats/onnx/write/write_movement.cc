// Operators that move elements, and those that compute shapes.
#include <algorithm>
#include <array>
#include <cstdint>
#include <numeric>
#include <optional>
#include <vector>

#include "base/error.h"
#include "formats/onnx/write/exporter.h"
#include "ops/movement/concatenation.h"
#include "ops/movement/gather.h"
#include "ops/movement/movement.h"
#include "ops/movement/pad.h"
#include "ops/movement/repeat.h"
#include "ops/movement/reshape.h"
#include "ops/movement/shape.h"
#include "ops/movement/slice.h"
#include "ops/movement/space_batch.h"
#include "ops/movement/split.h"
#include "ops/movement/transpose.h"

namespace octavo::onnx {
namespace {

using List = std::vector<int64_t>;

// For the operators that take no empty list of axes.
Wire AlongAxes(Exporter& out, std::string_view type, Wire wire, const List& axes) {
  return axes.empty() ? wire : out.Op(type, {wire, out.Integers(axes)});
}

Wire Joined(Exporter& out, std::vector<Wire> parts, int64_t axis) {
  return out.Op("Concat", std::move(parts), {{"axis", axis}});
}

Wire Sliced(Exporter& out, Wire wire, int64_t axis, int64_t begin, int64_t end, int64_t step = 1) {
  return out.Op("Slice", {wire, out.Integers({begin}), out.Integers({end}), out.Integers({axis}),
                          out.Integers({step})});
}

List ResolvedAxes(const Exporter& out, List axes) {
  for (int64_t& axis : axes) axis = out.AxisOf(0, axis);
  return axes;
}

void WriteReshape(Exporter& out) {
  const Wire input = out.Input(0);
  // Otherwise a 0 stands for the input's size.
  const Settings literal = {{"allowzero", int64_t{1}}};
  const bool listed = out.node().has_input(1) && out.RankOf(1) == 1;
  const Shape& shape = out.result().type.shape;
  const bool fixed = out.result().has_fixed_shape();
  if (listed && !fixed && !out.operand(1).is_constant()) {
    return out.Finish(out.Op("Reshape", {input, out.List(1)}, literal));
  }
  const List sizes = fixed    ? List(shape.begin(), shape.end())
                     : listed ? out.ConstantList(1, "shape")
                              : out.node().get<ops::Reshape>().sizes;
  out.Finish(out.Op("Reshape", {input, out.Integers(sizes)},
                    std::ranges::count(sizes, 0) > 0 ? literal : Settings()));
}

void WriteSqueeze(Exporter& out) {
  List axes = ResolvedAxes(out, out.node().get<ops::Squeeze>().axes);
  std::ranges::sort(axes);
  axes.erase(std::unique(axes.begin(), axes.end()), axes.end());
  out.Finish(out.Op("Squeeze", {out.Input(0), axes.empty() ? Wire::kNone : out.Integers(axes)}));
}

void WriteWithList(Exporter& out) { out.Finish(out.Op(out.type(), {out.Input(0), out.List(1)})); }

void WriteTranspose(Exporter& out) {
  List order = out.ConstantList(1, "permutation");
  for (int64_t& axis : order) axis = ResolveAxis(axis, std::ssize(order));
  out.Finish(order.empty() ? out.Input(0) : out.Op("Transpose", {out.Input(0)}, {{"perm", order}}));
}

void WriteJoin(Exporter& out) {
  const int64_t axis = out.node().get<ops::AlongAxis>().axis;
  std::vector<Wire> parts = out.Inputs();
  if (out.node().op == &ops::kPack) {
    for (Wire& part : parts) part = AlongAxes(out, "Unsqueeze", part, {axis});
  }
  out.Finish(Joined(out, parts, axis));
}

// Without `sizes`, the parts are equal.
std::vector<Wire> Parts(Exporter& out, Wire input, int64_t axis, Wire sizes = Wire::kNone) {
  const size_t count = out.node().outputs.size();
  Settings settings = {{"axis", axis}};
  if (sizes == Wire::kNone && out.opset() >= 18) {
    settings.push_back({"num_outputs", static_cast<int64_t>(count)});
  }
  return out.Ops("Split", {input, sizes}, count, settings);
}

void WriteSplit(Exporter& out) {
  for (const Wire part : Parts(out, out.Input(1), out.ConstantAt(0, "axis"))) out.Finish(part);
}

void WriteSplitV(Exporter& out) {
  const int64_t axis = out.AxisOf(0, out.ConstantAt(2, "axis"));
  Wire sizes = out.List(1);
  if (out.operand(0).open_rank || out.operand(0).is_open(static_cast<int>(axis)) ||
      !out.operand(1).is_constant()) {
    // A size of -1 stands for the rest.
    const Wire whole = out.Op("Gather", {out.ShapeOf(0), out.Integers({axis})});
    const Wire rest = out.Op("Sub", {whole, out.Op("ReduceSum", {sizes})});
    const Wire is_rest = out.Op("Less", {sizes, out.Integer(0)});
    sizes = out.Op("Where", {is_rest, out.Op("Add", {rest, sizes}), sizes});
  } else {
    List known;
    while (known.size() < out.node().outputs.size()) {
      known.push_back(out.result(known.size()).type.shape[static_cast<int>(axis)]);
    }
    sizes = out.Integers(known);
  }
  for (const Wire part : Parts(out, out.Input(0), axis, sizes)) out.Finish(part);
}

void WriteUnpack(Exporter& out) {
  const int64_t axis = out.node().get<ops::AlongAxis>().axis;
  for (const Wire part : Parts(out, out.Input(0), axis)) {
    out.Finish(AlongAxes(out, "Squeeze", part, {axis}));
  }
}

void WriteSlice(Exporter& out) {
  if (out.HasRank(0, 0)) return out.Finish(out.Input(0));
  const Wire begins = out.List(1);
  Wire ends = Wire::kNone;
  if (out.operand(1).is_constant() && out.operand(2).is_constant()) {
    List known = out.ConstantList(2, "sizes");
    std::ranges::transform(
        known, out.ConstantList(1, "begins"), known.begin(),
        [](int64_t size, int64_t begin) { return size < 0 ? INT32_MAX : begin + size; });
    ends = out.Integers(known);
  } else {
    const Wire sizes = out.List(2);
    ends = out.Op("Where", {out.Op("Less", {sizes, out.Integer(0)}), out.Integer(INT32_MAX),
                            out.Op("Add", {begins, sizes})});
  }
  out.Finish(out.Op("Slice", {out.Input(0), begins, ends}));
}

// One of a slice's bounds: a number, or else that entry of the operand.
struct SliceBound {
  std::optional<int64_t> number;
  int64_t entry = 0;
};

Wire BoundList(Exporter& out, size_t slot, const std::vector<SliceBound>& bounds) {
  if (out.operand(slot).is_constant()) {
    List numbers;
    for (const SliceBound& bound : bounds)
      numbers.push_back(bound.number.value_or(out.ConstantAt(slot, "bounds", bound.entry)));
    return out.Integers(numbers);
  }
  std::vector<Wire> parts;
  parts.reserve(bounds.size());
  for (const auto& [number, entry] : bounds) {
    parts.push_back(number ? out.Integers({*number})
                           : Sliced(out, out.List(slot), 0, entry, entry + 1));
  }
  return Joined(out, parts, 0);
}

void WriteStridedSlice(Exporter& out) {
  const auto& slice = out.node().get<ops::StridedSlice>();
  if (slice.relative_end) Fail("ONNX has no slice whose ends count from its begins");
  const bool masked = (slice.begin_mask | slice.end_mask | slice.ellipsis_mask |
                       slice.new_axis_mask | slice.shrink_axis_mask) != 0;
  if (!masked && !out.HasRank(0, 0) &&
      (!out.operand(3).is_constant() || out.operand(0).open_rank)) {
    return out.Finish(
        out.Op("Slice", {out.Input(0), out.List(1), out.List(2), Wire::kNone, out.List(3)}));
  }
  const List strides = out.ConstantList(3, "strides");
  if (strides.size() > 32) Fail("it has {} strides, but its masks have 32 bits", strides.size());
  const auto has = [](int mask, int64_t entry) { return (mask >> entry & 1) != 0; };
  int64_t unnamed_axes = out.RankOf(0);
  for (int64_t entry = 0; entry < std::ssize(strides); ++entry) {
    if (!has(slice.ellipsis_mask | slice.new_axis_mask, entry)) --unnamed_axes;
  }
  std::vector<SliceBound> begins;
  std::vector<SliceBound> ends;
  List axes, steps, dropped, added;  // NOLINT(readability-isolate-declaration)
  for (int64_t entry = 0, axis = 0; entry < std::ssize(strides); ++entry) {
    if (has(slice.ellipsis_mask, entry)) {
      axis += unnamed_axes;
      continue;
    }
    if (has(slice.new_axis_mask, entry)) {
      added.push_back(axis - std::ssize(dropped) + std::ssize(added));
      continue;
    }
    const bool forward = strides[entry] > 0;
    SliceBound& begin = begins.emplace_back(SliceBound{.entry = entry});
    SliceBound& end = ends.emplace_back(begin);
    if (has(slice.begin_mask, entry)) begin.number = forward ? 0 : -1;
    if (has(slice.end_mask, entry)) end.number = forward ? INT64_MAX : INT64_MIN;
    steps.push_back(strides[entry]);
    if (has(slice.shrink_axis_mask, entry)) {
      const int64_t index = begin.number.value_or(out.ConstantAt(1, "index", entry));
      end.number = index == -1 ? INT64_MAX : std::min<int64_t>(index, INT32_MAX) + 1;
      steps.back() = 1;
      dropped.push_back(axis);
    }
    axes.push_back(axis++);
  }
  Wire wire = out.Input(0);
  if (!axes.empty()) {
    wire = out.Op("Slice", {wire, BoundList(out, 1, begins), BoundList(out, 2, ends),
                            out.Integers(axes), out.Integers(steps)});
  }
  out.Finish(AlongAxes(out, "Unsqueeze", AlongAxes(out, "Squeeze", wire, dropped), added));
}

void WriteReverse(Exporter& out) {
  Wire wire = out.Input(0);
  for (const int64_t axis : out.ConstantList(1, "axes")) {
    wire = Sliced(out, wire, axis, -1, INT64_MIN, -1);
  }
  out.Finish(wire);
}

// ONNX lists all the amounts before, and then all those after.
Wire PadList(Exporter& out, const List& pairs) {
  List amounts(pairs.size());
  for (size_t i = 0; i < pairs.size(); ++i) amounts[i / 2 + i % 2 * pairs.size() / 2] = pairs[i];
  return out.Integers(amounts);
}

Wire Paddings(Exporter& out) {
  if (out.operand(1).is_constant()) return PadList(out, out.ConstantList(1, "paddings"));
  return out.Op("Reshape",
                {out.Cast(out.StoredInput(1, {1, 0}).wire, DataType::kInt64), out.Integers({-1})});
}

void WritePad(Exporter& out) {
  if (out.HasRank(0, 0)) return out.Finish(out.Input(0));
  Wire fill = out.Input(2);
  if (fill != Wire::kNone && out.RankOf(2) > 0) fill = out.Op("Squeeze", {fill});
  out.Finish(out.Op("Pad", {out.Input(0), Paddings(out), fill}));
}

void WriteMirrorPad(Exporter& out) {
  Wire wire = out.Input(0);
  if (!out.node().get<ops::MirrorPad>().symmetric && !out.HasRank(0, 0)) {
    return out.Finish(
        out.Op("Pad", {wire, Paddings(out)}, {{"mode", std::string_view("reflect")}}));
  }
  const List pairs = out.ConstantList(1, "paddings");
  for (int64_t axis = 0; axis < out.RankOf(0); ++axis) {
    const int64_t before = pairs[2 * axis];
    const int64_t after = pairs[2 * axis + 1];
    std::vector<Wire> parts = {wire};
    if (before > 0) parts.insert(parts.begin(), Sliced(out, wire, axis, before - 1, INT64_MIN, -1));
    if (after > 0) parts.push_back(Sliced(out, wire, axis, -1, -after - 1, -1));
    if (parts.size() > 1) wire = Joined(out, parts, axis);
  }
  out.Finish(wire);
}

// Both are a transpose between [N, h, block, w, block, C] and [block, block, N, h, w, C].
void WriteSpaceBatch(Exporter& out) {
  const bool to_batch = out.node().op == &ops::kSpaceToBatchNd;
  const Value& batches = to_batch ? out.result() : out.operand(0);
  if (batches.open_rank ||
      std::count(batches.type.shape.begin() + 1, batches.type.shape.end(), Shape::kOpen) > 0)
    Fail("for an ONNX file, only its first axis may have an open size");
  const List block = out.ConstantList(1, "block sizes");
  const Shape& shape = batches.type.shape;
  List margins = out.ConstantList(2, "margins");
  margins.insert(margins.begin(), 2, 0);
  margins.resize(size_t{2} * shape.rank());

  const int64_t count = std::ssize(block);
  List spatial = {-1};
  List parted = {-1};
  List order = {count};
  for (int axis = 1; axis < shape.rank(); ++axis) {
    spatial.push_back(shape[axis] * (axis <= count ? block[axis - 1] : 1));
    parted.push_back(shape[axis]);
    order.push_back(count + axis);
    if (axis > count) continue;
    parted.push_back(block[axis - 1]);
    order.push_back(axis - 1);
  }
  List stacked(shape.begin(), shape.end());
  stacked[0] = -1;
  const auto rearranged = [&](Wire wire, const List& from, const List& axes, const List& to) {
    wire = out.Op("Transpose", {out.Op("Reshape", {wire, out.Integers(from)})}, {{"perm", axes}});
    return out.Op("Reshape", {wire, out.Integers(to)});
  };
  if (to_batch) {
    List inverse(order.size());
    for (int64_t axis = 0; axis < std::ssize(order); ++axis) inverse[order[axis]] = axis;
    return out.Finish(
        rearranged(out.Op("Pad", {out.Input(0), PadList(out, margins)}), parted, inverse, stacked));
  }
  stacked.insert(stacked.begin(), block.begin(), block.end());
  Wire wire = rearranged(out.Input(0), stacked, order, spatial);
  for (int64_t axis = 1; axis <= count; ++axis) {
    wire = Sliced(out, wire, axis, margins[2 * axis], spatial[axis] - margins[2 * axis + 1]);
  }
  out.Finish(wire);
}

Wire IndicesOf(Exporter& out, size_t slot, TypeSet taken) {
  const bool fits = taken.contains(out.operand(slot).type.dtype);
  return fits ? out.Codes(slot) : out.Cast(out.Codes(slot), DataType::kInt64);
}

void WriteGather(Exporter& out) {
  const auto& gather = out.node().get<ops::Gather>();
  if (gather.batch_axes != 0) {
    const int64_t batch = gather.batch_axes + (gather.batch_axes < 0 ? out.RankOf(1) : 0);
    if (batch != ResolveAxis(gather.axis, out.RankOf(0)))
      Fail("ONNX gathers only along the first axis after the batch axes");
    const Wire positions = AlongAxes(out, "Unsqueeze", IndicesOf(out, 1, DataType::kInt64), {-1});
    return out.Finish(out.Op("GatherND", {out.Input(0), positions}, {{"batch_dims", batch}}));
  }
  out.Finish(
      out.Op("Gather", {out.Input(0), IndicesOf(out, 1, kIndices)}, {{"axis", gather.axis}}));
}

void WriteGatherNd(Exporter& out) {
  // Beside a table of open rank, nothing has checked the positions yet.
  if (!out.operand(1).open_rank && (out.RankOf(1) == 0 || out.SizesOf(1).back().is(0)))
    Fail("ONNX's GatherND takes no empty positions");
  out.Finish(out.Op("GatherND", {out.Input(0), IndicesOf(out, 1, DataType::kInt64)}));
}

void WriteReplaceNd(Exporter& out) {
  constexpr std::array<std::string_view, 5> kReductions = {"none", "add", "mul", "max", "min"};
  out.Finish(
      out.Op("ScatterND", {out.Input(0), IndicesOf(out, 1, DataType::kInt64), out.Input(2)},
             {{"reduction", kReductions[static_cast<size_t>(out.node().get<ops::Update>())]}}));
}

void WriteEmbeddingLookup(Exporter& out) {
  TensorType type = out.operand(1).type;
  Wire table = out.Input(1);
  // Such a table holds signed values: see the operator.
  if (type.dtype == DataType::kUint8 && out.result().type.dtype == DataType::kFloat32) {
    type.dtype = DataType::kInt8;
    std::ranges::fill(type.quantization.zero_points, 0);
    table = out.Dequantize(out.Cast(out.Codes(1), type.dtype), type);
  }
  out.Finish(out.Op("Gather", {table, out.Codes(0)}));
}

void WriteOneHot(Exporter& out) {
  const int rank = out.RankOf(0) + 1;
  const int axis = ResolveAxis(out.node().get<ops::AlongAxis>().axis, rank);
  List later(rank - 1 - axis);
  std::iota(later.begin(), later.end(), 1);
  const Wire places =
      out.Op("Range", {out.Integer(0), out.Op("Squeeze", {out.List(1)}), out.Integer(1)});
  const Wire hit =
      out.Op("Equal", {AlongAxes(out, "Unsqueeze", IndicesOf(out, 0, DataType::kInt64), {axis}),
                       AlongAxes(out, "Unsqueeze", places, later)});
  out.Finish(
      out.Op("Where", {hit, out.Op("Squeeze", {out.Input(2)}), out.Op("Squeeze", {out.Input(3)})}));
}

void WriteFill(Exporter& out) {
  const Wire value = !out.HasRank(1, 0) ? out.Op("Squeeze", {out.Input(1)}) : out.Input(1);
  out.Finish(out.Op("Expand", {value, out.List(0)}));
}

void WriteZeros(Exporter& out) {
  out.Finish(out.Op("Expand", {out.ScalarLike(0, 0), out.ShapeOf(0)}));
}

void FinishSizes(Exporter& out, Wire sizes) {
  const DataType type = out.result().type.dtype;
  out.Finish(type == DataType::kInt64 ? sizes : out.Cast(sizes, type));
}

void WriteShape(Exporter& out) { FinishSizes(out, out.ShapeOf(0)); }

void WriteRank(Exporter& out) {
  FinishSizes(out, out.operand(0).open_rank ? out.Op("Size", {out.ShapeOf(0)})
                                            : out.Integer(out.RankOf(0)));
}

void WriteBroadcastShape(Exporter& out) {
  const auto padded = [&](size_t slot) {
    if (!out.result().has_fixed_shape()) {
      const Wire own = out.Op("Shape", {out.List(slot)});
      const Wire longer = out.Op("Max", {own, out.Op("Shape", {out.List(1 - slot)})});
      const Wire ones = out.Op("Expand", {out.Integer(1), out.Op("Sub", {longer, own})});
      return Joined(out, {ones, out.List(slot)}, 0);
    }
    const int64_t missing = out.result().type.shape[0] - out.operand(slot).type.shape.count();
    return missing == 0 ? out.List(slot)
                        : Joined(out, {out.Integers(List(missing, 1)), out.List(slot)}, 0);
  };
  const Wire first = padded(0);
  FinishSizes(out, out.Op("Where", {out.Op("Equal", {first, out.Integer(1)}), padded(1), first}));
}

void WriteRange(Exporter& out) {
  std::vector<Wire> operands = out.Inputs();
  for (size_t slot = 0; slot < operands.size(); ++slot) {
    if (!out.HasRank(slot, 0)) operands[slot] = out.Op("Squeeze", {operands[slot]});
  }
  out.Finish(out.Op("Range", operands));
}

constexpr auto kMovementSpellings = std::to_array<Spelling>({
    {&ops::kReshape, WriteReshape},
    {&ops::kSqueeze, WriteSqueeze},
    {&ops::kExpandDims, WriteWithList, "Unsqueeze"},
    {&ops::kTranspose, WriteTranspose},
    {&ops::kConcatenation, WriteJoin},
    {&ops::kPack, WriteJoin},
    {&ops::kSplit, WriteSplit},
    {&ops::kSplitV, WriteSplitV},
    {&ops::kUnpack, WriteUnpack},
    {&ops::kSlice, WriteSlice},
    {&ops::kStridedSlice, WriteStridedSlice},
    {&ops::kReverseV2, WriteReverse},
    {&ops::kPad, WritePad, {}, true},
    {&ops::kPadV2, WritePad, {}, true},
    {&ops::kMirrorPad, WriteMirrorPad, {}, true},
    {&ops::kSpaceToBatchNd, WriteSpaceBatch, {}, true},
    {&ops::kBatchToSpaceNd, WriteSpaceBatch},
    {&ops::kGather, WriteGather},
    {&ops::kGatherNd, WriteGatherNd},
    {&ops::kReplaceNd, WriteReplaceNd},
    {&ops::kEmbeddingLookup, WriteEmbeddingLookup},
    {&ops::kOneHot, WriteOneHot, {}, true},
    {&ops::kTile, WriteWithList, "Tile"},
    {&ops::kBroadcastTo, WriteWithList, "Expand"},
    {&ops::kFill, WriteFill},
    {&ops::kZerosLike, WriteZeros},
    {&ops::kShape, WriteShape},
    {&ops::kRank, WriteRank},
    {&ops::kBroadcastArgs, WriteBroadcastShape},
    {&ops::kRange, WriteRange},
});

}  // namespace

std::span<const Spelling> MovementSpellings() { return kMovementSpellings; }

}  // namespace octavo::onnx
