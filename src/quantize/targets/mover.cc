#include "quantize/targets/mover.h"

#include <algorithm>
#include <bit>
#include <numeric>
#include <utility>

#include "ops/kinds.h"
#include "ops/layers/resize.h"
#include "ops/movement/concatenation.h"
#include "ops/movement/gather.h"
#include "ops/movement/movement.h"
#include "ops/movement/pad.h"
#include "ops/movement/repeat.h"
#include "ops/movement/reshape.h"
#include "ops/movement/slice.h"
#include "ops/movement/split.h"
#include "ops/movement/transpose.h"

namespace octavo::quantize {

bool Mover::HasPlainSizes() const {
  const auto plain = [&](ValueId id) {
    const Sizes* sizes = id == kAbsent ? nullptr : graph_.facts().shape(id);
    return sizes != nullptr && std::ranges::count(*sizes, false, &Size::is_fixed) <= 1 &&
           std::ranges::none_of(*sizes, [](const Size& size) { return size.is(0); }) &&
           !graph_.type(id).quantization.per_channel();
  };
  return std::ranges::all_of(node_.inputs, plain) && std::ranges::all_of(node_.outputs, plain);
}

bool Mover::Give(ValueId id, size_t result) {
  id = graph_.Reshaped(id, SizesOf(node_.outputs[result]));
  return id != kAbsent && graph_.Replace(node_.outputs[result], id);
}

bool Mover::Reshape() { return HasPlainSizes() && Give(node_.inputs[0]); }

std::optional<std::vector<Mover::Stretch>> Mover::SlicedStretches() const {
  const Shape shape = graph_.type(node_.inputs[0]).shape;
  const auto begins = graph_.facts().integers(node_.inputs[1]);
  const auto ends = graph_.facts().integers(node_.inputs[2]);
  if (!begins || !ends) return std::nullopt;
  std::vector<Stretch> stretches;
  for (const int64_t size : shape) stretches.push_back({.count = size});
  if (node_.op == &ops::kSlice) {
    for (int axis = 0; axis < shape.rank(); ++axis) {
      stretches[axis] = {(*begins)[axis], 1, graph_.type(node_.outputs[0]).shape[axis]};
    }
    return stretches;
  }

  const auto steps = graph_.facts().integers(node_.inputs[3]);
  const auto& slice = node_.get<ops::StridedSlice>();
  if (!steps || slice.relative_end || steps->size() > 16) return std::nullopt;
  const unsigned entries = (1U << steps->size()) - 1;
  const int named_axes = std::popcount(entries & ~(slice.ellipsis_mask | slice.new_axis_mask));
  int axis = 0;
  for (size_t entry = 0; entry < steps->size(); ++entry) {
    const auto in = [&](int mask) { return (mask >> entry & 1) != 0; };
    if (in(slice.ellipsis_mask)) axis += shape.rank() - named_axes;
    if (in(slice.ellipsis_mask | slice.new_axis_mask)) continue;
    const int64_t size = shape[axis];
    const int64_t step = (*steps)[entry];
    Stretch& stretch = stretches[axis++];
    if (size == Shape::kOpen) {
      const bool whole = step == 1 && (in(slice.begin_mask) || (*begins)[entry] == 0) &&
                         (in(slice.end_mask) || (*ends)[entry] >= INT32_MAX);
      if (!whole || in(slice.shrink_axis_mask)) return std::nullopt;
      continue;
    }
    const int64_t first = step > 0 ? 0 : -1;
    const auto place = [&](int64_t index) {
      return std::clamp(index < 0 ? index + size : index, first, first + size);
    };
    const int64_t begin =
        in(slice.begin_mask) ? (step > 0 ? 0 : size - 1) : place((*begins)[entry]);
    const int64_t end = in(slice.end_mask) ? (step > 0 ? size : -1) : place((*ends)[entry]);
    const int64_t count =
        in(slice.shrink_axis_mask) ? 1 : (end - begin - (step > 0 ? 1 : -1)) / step + 1;
    stretch = {begin, count == 1 ? 1 : step, count};
  }
  return stretches;
}

ValueId Mover::TakeBox(ValueId id, const std::vector<Stretch>& stretches) {
  std::vector<int32_t> starts;
  std::vector<int32_t> counts;
  for (const Stretch& stretch : stretches) {
    starts.push_back(static_cast<int32_t>(stretch.start));
    counts.push_back(static_cast<int32_t>(stretch.count));
  }
  return graph_.Emit(ops::kSlice, NoAttributes{},
                     {id, graph_.Indices(starts), graph_.Indices(counts)});
}

ValueId Mover::TakeAlong(ValueId id, int axis, const Stretch& stretch) {
  Sizes sizes = SizesOf(id);
  const Size outer = Volume(ops::Axes(sizes, 0, axis));
  const Size inner = Volume(ops::AxesFrom(sizes, axis + 1));
  const int64_t size = sizes[axis].number();
  const auto [start, step, count] = stretch;
  id = graph_.Reshaped(id, {outer, sizes[axis], inner});
  if (step == 1) {
    id = TakeBox(id, {{}, stretch, {}});
  } else if (limits_.has_strides) {
    const int64_t end = start + (count - 1) * step + (step > 0 ? 1 : -1);
    const auto middle = [&](int32_t others, int64_t own) {
      return graph_.Indices({others, static_cast<int32_t>(own), others});
    };
    id = graph_.Emit(ops::kStridedSlice, ops::StridedSlice{.end_mask = end < 0 ? 0b111 : 0b101},
                     {id, middle(0, start), middle(0, end), middle(1, step)});
  } else {
    // Each position starts a row of `step`, for which the axis may have to grow.
    const int64_t length = std::min(count * step, size - start);
    if (length < size) id = TakeBox(id, {{}, {start, 1, length}, {}});
    if (const auto missing = static_cast<int32_t>(count * step - length); missing > 0) {
      id = graph_.Emit(ops::kPad, NoAttributes{},
                       {id, graph_.Constant<int32_t>({3, 2}, {0, 0, 0, missing, 0, 0})});
    }
    id = TakeBox(graph_.Reshaped(id, {outer, count, step, inner}), {{}, {}, {.count = 1}, {}});
  }
  sizes[axis] = count;
  return graph_.Reshaped(id, sizes);
}

ValueId Mover::Take(ValueId id, const std::vector<Stretch>& stretches) {
  const Shape shape = graph_.type(id).shape;
  const auto in_a_row = [](const Stretch& stretch) { return stretch.step == 1; };
  if (shape.rank() <= limits_.sliced_axes && std::ranges::all_of(stretches, in_a_row)) {
    return TakeBox(id, stretches);
  }
  for (int axis = 0; axis < shape.rank(); ++axis) {
    const Stretch& stretch = stretches[axis];
    if (stretch.step == 1 && stretch.start == 0 && stretch.count == shape[axis]) continue;
    if (shape[axis] == Shape::kOpen || (stretch.step < 0 && !limits_.has_strides)) return kAbsent;
    id = TakeAlong(id, axis, stretch);
  }
  return id;
}

bool Mover::Slice() {
  const auto stretches = HasPlainSizes() ? SlicedStretches() : std::nullopt;
  const ValueId taken = stretches ? Take(node_.inputs[0], *stretches) : kAbsent;
  return taken != kAbsent && Give(taken);
}

bool Mover::Split() {
  if (!HasPlainSizes()) return false;
  const ValueId whole = node_.inputs[DataSlot(node_)];
  const Shape shape = graph_.type(whole).shape;
  const bool unpacks = node_.op == &ops::kUnpack;
  const auto axes = unpacks ? std::vector{node_.get<ops::AlongAxis>().axis}
                            : graph_.facts().integers(node_.inputs[AxisSlot(node_)]);
  if (!axes) return false;
  const int axis = ResolveAxis(axes->at(0), shape.rank());
  if (shape[axis] == Shape::kOpen) return false;
  std::vector<Stretch> stretches;
  for (const int64_t size : shape) stretches.push_back({.count = size});
  for (size_t part = 0; part < node_.outputs.size(); ++part) {
    stretches[axis].count = unpacks ? 1 : graph_.type(node_.outputs[part]).shape[axis];
    Give(Take(whole, stretches), part);
    stretches[axis].start += stretches[axis].count;
  }
  return true;
}

ValueId Mover::Joined(std::vector<ValueId> parts, int64_t axis) {
  while (parts.size() > 1) {
    std::vector<ValueId> groups;
    for (auto next = parts.begin(); next != parts.end();) {
      const auto count = std::min<ptrdiff_t>(limits_.joined_operands, parts.end() - next);
      groups.push_back(count == 1 ? *next
                                  : graph_.Emit(ops::kConcatenation, ops::AlongAxis{axis},
                                                {next, next + count}));
      next += count;
    }
    parts = std::move(groups);
  }
  return parts[0];
}

bool Mover::Join() {
  const auto alike = [&](ValueId id) { return graph_.Alike(id, node_.outputs[0]); };
  if (!std::ranges::all_of(node_.inputs, alike)) return false;
  int64_t axis = node_.get<ops::AlongAxis>().axis;
  std::vector<ValueId> parts = node_.inputs;
  if (node_.op == &ops::kPack) {
    if (!HasPlainSizes()) return false;
    Sizes sizes = SizesOf(node_.outputs[0]);
    axis = ResolveAxis(axis, std::ssize(sizes));
    sizes[axis] = 1;
    for (ValueId& id : parts) id = graph_.Reshaped(id, sizes);
  }
  return graph_.Replace(node_.outputs[0], Joined(parts, axis));
}

// The copies multiply with each join, so the nodes are few however many copies there are.
ValueId Mover::Repeated(ValueId id, int64_t axis, int64_t times) {
  const auto most = static_cast<int64_t>(limits_.joined_operands);
  if (times <= most) return Joined(std::vector(times, id), axis);
  std::vector parts(times % most, id);
  parts.push_back(Repeated(Repeated(id, axis, most), axis, times / most));
  return Joined(parts, axis);
}

bool Mover::Repeat() {
  if (!HasPlainSizes()) return false;
  const Sizes wanted = SizesOf(node_.outputs[0]);
  ValueId id = node_.inputs[0];
  const Sizes own = ops::Joined(Sizes(wanted.size() - SizesOf(id).size(), 1), SizesOf(id));
  id = graph_.Reshaped(id, own);
  for (int64_t axis = std::ssize(own); axis-- > 0;) {
    if (own[axis] == wanted[axis]) continue;
    if (!own[axis].is_fixed() || !wanted[axis].is_fixed()) return false;
    id = Repeated(id, axis, wanted[axis].number() / own[axis].number());
  }
  return Give(id);
}

bool Mover::Gather() {
  const auto& gather = node_.get<ops::Gather>();
  const auto positions = graph_.facts().integers(node_.inputs[1]);
  if (!HasPlainSizes() || !positions || gather.batch_axes != 0) return false;
  const Shape shape = graph_.type(node_.inputs[0]).shape;
  const int axis = ResolveAxis(gather.axis, shape.rank());
  const int64_t start = positions->front();
  const int64_t step = positions->size() > 1 ? (*positions)[1] - start : 1;
  if (step <= 0 || start < 0 || positions->back() >= shape[axis]) return false;
  for (int64_t i = 0; i < std::ssize(*positions); ++i) {
    if ((*positions)[i] != start + i * step) return false;
  }
  std::vector<Stretch> stretches;
  for (const int64_t size : shape) stretches.push_back({.count = size});
  stretches[axis] = {start, step, std::ssize(*positions)};
  return Give(Take(node_.inputs[0], stretches));
}

bool Mover::Enlarge() {
  if (!HasPlainSizes()) return false;
  ValueId id = node_.inputs[0];
  Sizes sizes = SizesOf(id);
  const Shape from = graph_.type(id).shape;
  const Shape to = graph_.type(node_.outputs[0]).shape;
  for (const int axis : {2, 1}) {
    if (from[axis] == Shape::kOpen || to[axis] == Shape::kOpen || to[axis] % from[axis] != 0)
      return false;
    const int64_t times = to[axis] / from[axis];
    if (!graph_.Spend(to[axis])) return false;
    const ops::ResizeAxis sources(node_.get<ops::Resize>(), from[axis], to[axis]);
    for (int64_t position = 0; position < to[axis]; ++position) {
      if (sources.Nearest(position) != position / times) return false;
    }
    id = graph_.Reshaped(
        id, {Volume(ops::Axes(sizes, 0, axis + 1)), Volume(ops::AxesFrom(sizes, axis + 1))});
    id = Repeated(id, 1, times);
    sizes[axis] = to[axis];
  }
  return Give(id);
}

bool Mover::Transpose(int most_axes) {
  auto order = graph_.facts().integers(node_.inputs[1]);
  if (!HasPlainSizes() || !order) return false;
  const Sizes sizes = SizesOf(node_.inputs[0]);
  for (int64_t& axis : *order) axis = ResolveAxis(axis, std::ssize(sizes));
  std::erase_if(*order, [&](int64_t axis) { return sizes[axis].is(1); });
  std::vector<int64_t> sorted = *order;
  std::ranges::sort(sorted);

  Sizes merged;
  std::vector<int32_t> groups(sizes.size(), -1);
  for (size_t i = 0; i < sorted.size(); ++i) {
    const auto place = std::ranges::find(*order, sorted[i]);
    if (i > 0 && place != order->begin() && place[-1] == sorted[i - 1]) {
      merged.back() = merged.back() * sizes[sorted[i]];
    } else {
      groups[sorted[i]] = static_cast<int32_t>(merged.size());
      merged.push_back(sizes[sorted[i]]);
    }
  }
  if (merged.size() <= 1) return Give(node_.inputs[0]);
  if (std::ssize(merged) > most_axes) return false;
  std::vector<int32_t> merged_order;
  for (const int64_t axis : *order) {
    if (groups[axis] >= 0) merged_order.push_back(groups[axis]);
  }
  return Give(
      graph_.Emit(ops::kTranspose, NoAttributes{},
                  {graph_.Reshaped(node_.inputs[0], merged), graph_.Indices(merged_order)}));
}

}  // namespace octavo::quantize
