#include "runtime/chains/groups.h"

#include <algorithm>
#include <utility>

#include "ops/elementwise/conversion.h"
#include "runtime/chains/link.h"
#include "runtime/compile/lower.h"

namespace octavo {
namespace {

// So that a byte can number a chain's places.
constexpr size_t kMostLinks = 24;

}  // namespace

const Node* BorrowedDequantize(const Lowering& lowering, const Node& link, ValueId operand) {
  const Node* producer = lowering.Producer(lowering.owner(operand));
  const bool fits = producer != nullptr && producer->op == &ops::kDequantize &&
                    lowering.SameShape(operand, link.outputs[0]) &&
                    lowering.MayRunLater(*producer) && AsLink(lowering, *producer);
  return fits ? producer : nullptr;
}

ChainGroups::ChainGroups(const Lowering& lowering)
    : lowering_(lowering), members_(lowering.graph().nodes.size(), -1) {
  const Graph& graph = lowering.graph();
  const auto reads_data = [&](const Node& node) {
    return !node.op->reads_shapes_only &&
           (node.outputs.empty() || lowering.owner(node.outputs[0]) == node.outputs[0]);
  };
  // A DEQUANTIZE that is only ever borrowed belongs to no group.
  std::vector<bool> is_read(graph.values.size());
  for (const ValueId id : graph.outputs) is_read[lowering.owner(id)] = true;
  for (const Node& node : graph.nodes) {
    const bool is_link = AsLink(lowering, node).has_value();
    for (const ValueId id : node.inputs) {
      if (id == kAbsent || !reads_data(node)) continue;
      if (!is_link || BorrowedDequantize(lowering, node, id) == nullptr) {
        is_read[lowering.owner(id)] = true;
      }
    }
  }

  for (const Node& node : graph.nodes) {
    if (AsLink(lowering, node)) {
      if (node.op != &ops::kDequantize || is_read[node.outputs[0]] || !lowering.MayRunLater(node))
        Join(node);
    } else if (reads_data(node)) {
      for (const ValueId id : node.inputs) Close(id);
      if (MayTakeTail(lowering, node)) Start(node, {.head = &node});
    }
    if (Of(node) != nullptr && !lowering.MayRunLater(node)) Close(node.outputs[0]);
  }
}

const ChainGroup* ChainGroups::Of(const Node& node) const {
  const int index = members_[lowering_.IndexOf(node)];
  return index < 0 ? nullptr : &groups_[index];
}

void ChainGroups::Join(const Node& link) {
  std::vector<ValueId> sources;
  for (const ValueId id : link.inputs) {
    if (id == kAbsent) continue;
    if (!lowering_.SameShape(id, link.outputs[0])) {
      Close(id);
    } else {
      const Node* dequantize = BorrowedDequantize(lowering_, link, id);
      sources.push_back(dequantize != nullptr ? dequantize->inputs[0] : id);
    }
  }
  // Of two heads the later one takes the link, since the other's results are there by then.
  std::ranges::sort(sources, std::greater(), [&](ValueId id) { return OpenGroupOf(id); });
  ChainGroup merged;
  for (const ValueId id : sources) {
    const int index = OpenGroupOf(id);
    if (index < 0) continue;
    is_open_[index] = false;
    ChainGroup& group = groups_[index];
    if ((merged.head != nullptr && group.head != nullptr) ||
        merged.links.size() + group.links.size() >= kMostLinks) {
      continue;
    }
    if (group.head != nullptr) merged.head = group.head;
    merged.links.insert(merged.links.end(), group.links.begin(), group.links.end());
    group = {};
  }
  merged.links.push_back(&link);
  std::ranges::sort(merged.links);
  Start(link, std::move(merged));
}

void ChainGroups::Start(const Node& node, ChainGroup group) {
  const auto index = static_cast<int>(groups_.size());
  members_[lowering_.IndexOf(group.head != nullptr ? *group.head : node)] = index;
  for (const Node* link : group.links) members_[lowering_.IndexOf(*link)] = index;
  groups_.push_back(std::move(group));
  is_open_.push_back(true);
}

int ChainGroups::OpenGroupOf(ValueId id) const {
  const Node* producer = id == kAbsent ? nullptr : lowering_.Producer(lowering_.owner(id));
  const int index = producer == nullptr ? -1 : members_[lowering_.IndexOf(*producer)];
  return index >= 0 && is_open_[index] ? index : -1;
}

void ChainGroups::Close(ValueId id) {
  if (const int index = OpenGroupOf(id); index >= 0) is_open_[index] = false;
}

}  // namespace octavo
