#include "quantize/tune/channel_links.h"

#include <algorithm>
#include <numeric>

#include "ops/kinds.h"
#include "ops/movement/gather.h"
#include "ops/movement/movement.h"
#include "ops/movement/pad.h"
#include "ops/movement/slice.h"
#include "ops/movement/split.h"
#include "ops/movement/transpose.h"
#include "quantize/plan/plan.h"

namespace octavo::quantize {
namespace {

using Links = std::optional<std::vector<ChannelLink>>;

const Shape& ShapeIn(const Graph& graph, ValueId id) { return graph.values[id].type.shape; }

// Empty unless the operand is a constant.
std::vector<int64_t> ListIn(const Graph& graph, const Node& node, size_t slot) {
  const Value& value = graph.values[node.inputs[slot]];
  std::vector<int64_t> list(value.is_constant() ? value.type.shape.count() : 0);
  for (int64_t i = 0; i < std::ssize(list); ++i) {
    list[i] = ops::IntegerAt({&value.type, value.data->data()}, i);
  }
  return list;
}

// Channel c of the result is channel first + c * step of the operand, if that has it.
ChannelLink EvenLink(const Graph& graph, ValueId operand, ValueId result, int64_t first = 0,
                     int64_t step = 1) {
  ChannelLink link{operand, result};
  for (int64_t c = 0; c < ShapeIn(graph, result).back(); ++c) {
    const int64_t source = first + c * step;
    link.sources.push_back(source >= 0 && source < ShapeIn(graph, operand).back() ? source : -1);
  }
  return link;
}

// Several operands make one result, or one operand makes several.
Links LinkParts(const Graph& graph, const Node& node, bool along_channels) {
  std::vector<ChannelLink> links;
  int64_t offset = 0;
  for (const ValueId operand : Reals(graph, node.inputs)) {
    for (const ValueId result : node.outputs) {
      links.push_back(EvenLink(graph, operand, result, IsJoin(node) ? -offset : offset));
      if (along_channels) offset += ShapeIn(graph, IsJoin(node) ? operand : result).back();
    }
  }
  return links;
}

Links LinkGather(const Graph& graph, const Node& node, bool along_channels) {
  ChannelLink link = EvenLink(graph, node.inputs[0], node.outputs[0]);
  if (!along_channels) return {{link}};
  link.sources = ListIn(graph, node, 1);
  const int64_t channels = ShapeIn(graph, link.operand).back();
  for (int64_t& source : link.sources) source += source < 0 ? channels : 0;
  const bool valid = std::ranges::all_of(
      link.sources, [&](int64_t source) { return source >= 0 && source < channels; });
  return valid && !link.sources.empty() && ShapeIn(graph, node.inputs[1]).rank() == 1 &&
                 node.get<ops::Gather>().batch_axes == 0
             ? Links({link})
             : std::nullopt;
}

Links LinkSlice(const Graph& graph, const Node& node) {
  const Shape& shape = ShapeIn(graph, node.inputs[0]);
  const std::vector<int64_t> begins = ListIn(graph, node, 1);
  if (std::ssize(begins) != shape.rank()) return std::nullopt;
  int64_t first = begins.back();
  int64_t step = 1;
  if (node.op == &ops::kStridedSlice) {
    const auto& slice = node.get<ops::StridedSlice>();
    const std::vector<int64_t> steps = ListIn(graph, node, 3);
    if (steps.empty() || steps.back() <= 0 ||
        (slice.ellipsis_mask | slice.new_axis_mask | slice.shrink_axis_mask) != 0) {
      return std::nullopt;
    }
    step = std::min(steps.back(), shape.back());
    if (first < 0) first = std::max<int64_t>(first + shape.back(), 0);
    if ((slice.begin_mask >> (shape.rank() - 1) & 1) != 0) first = 0;
  }
  return {{EvenLink(graph, node.inputs[0], node.outputs[0], first, step)}};
}

bool HasFixedChannels(const Graph& graph, ValueId id) {
  return !graph.values[id].is_constant() && ShapeIn(graph, id).rank() > 0 &&
         ShapeIn(graph, id).back() > 0;
}

}  // namespace

Links LinkChannels(const Graph& graph, const Node& node) {
  const std::vector<ValueId> operands = Reals(graph, node.inputs);
  const auto is_plain = [&](ValueId id) {
    return HasFixedChannels(graph, id) &&
           ShapeIn(graph, id).rank() == ShapeIn(graph, operands[0]).rank();
  };
  if (!OnlySelects(node) || operands.empty() || !std::ranges::all_of(operands, is_plain) ||
      !std::ranges::all_of(node.outputs, is_plain)) {
    return std::nullopt;
  }
  const int rank = ShapeIn(graph, operands[0]).rank();
  const auto is_last = [&](int64_t axis) { return axis == -1 || axis == rank - 1; };
  if (IsJoin(node)) return LinkParts(graph, node, is_last(node.get<ops::AlongAxis>().axis));
  if (node.op == &ops::kGather)
    return LinkGather(graph, node, is_last(node.get<ops::Gather>().axis));
  if (node.op == &ops::kSlice || node.op == &ops::kStridedSlice) return LinkSlice(graph, node);
  if (node.op == &ops::kSplit || node.op == &ops::kSplitV) {
    const std::vector<int64_t> axis = ListIn(graph, node, AxisSlot(node));
    if (!axis.empty()) return LinkParts(graph, node, is_last(axis[0]));
  }
  if (node.op == &ops::kPad && !node.has_input(2)) {
    const std::vector<int64_t> amounts = ListIn(graph, node, 1);
    if (!amounts.empty()) {
      return {{EvenLink(graph, operands[0], node.outputs[0], -amounts[amounts.size() - 2])}};
    }
  }
  return std::nullopt;
}

std::optional<ChannelLink> LinkShuffle(const Graph& graph, const Node& split, const Node& transpose,
                                       const Node& merge) {
  if (!IsReshaping(split) || transpose.op != &ops::kTranspose || !IsReshaping(merge) ||
      !HasFixedChannels(graph, split.inputs[0]) || !HasFixedChannels(graph, merge.outputs[0])) {
    return std::nullopt;
  }
  const int64_t channels = ShapeIn(graph, split.inputs[0]).back();
  const Shape& shape = ShapeIn(graph, split.outputs[0]);
  const std::vector<int64_t> order = ListIn(graph, transpose, 1);
  if (ShapeIn(graph, merge.outputs[0]).back() != channels || std::ssize(order) != shape.rank()) {
    return std::nullopt;
  }
  std::vector<int64_t> strides(order.size());
  int first = shape.rank();
  int64_t covered = 1;
  while (covered < channels && first > 0 && shape[first - 1] > 0) {
    strides[--first] = covered;
    covered *= shape[first];
  }
  const bool stays_within =
      std::all_of(order.begin() + first, order.end(), [&](int64_t axis) { return axis >= first; });
  if (covered != channels || !stays_within) return std::nullopt;

  ChannelLink link{split.inputs[0], merge.outputs[0], std::vector<int64_t>(channels)};
  for (int64_t c = 0; c < channels; ++c) {
    int64_t rest = c;
    for (int axis = shape.rank() - 1; axis >= first; rest /= shape[order[axis--]]) {
      link.sources[c] += rest % shape[order[axis]] * strides[order[axis]];
    }
  }
  return link;
}

}  // namespace octavo::quantize
