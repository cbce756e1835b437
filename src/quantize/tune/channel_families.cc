#include "quantize/tune/channel_families.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <utility>

#include "base/disjoint_sets.h"
#include "ops/elementwise/arithmetic.h"
#include "ops/kinds.h"
#include "ops/reduction/normalization.h"
#include "passes/fuse.h"
#include "quantize/tune/channel_links.h"

namespace octavo::quantize {
namespace {

class FamilyFinder {
 public:
  FamilyFinder(const Graph& graph, const Plan& plan, const std::vector<ChannelRanges>& extremes)
      : graph_(graph),
        plan_(plan),
        extremes_(extremes),
        readers_(CountValueReaders(graph)),
        producers_(FindProducers(graph)),
        values_(graph.values.size() + 1) {}

  std::vector<ChannelFamily> Find() {
    Pin(graph_.inputs);
    Pin(graph_.outputs);
    const std::vector<bool> in_shuffle = LinkShuffles();
    std::vector<std::pair<ValueId, size_t>> written;
    std::vector<std::pair<ValueId, size_t>> read;
    for (size_t index = 0; index < graph_.nodes.size(); ++index) {
      const Node& node = graph_.nodes[index];
      if (OnlyMeasures(graph_, node) || in_shuffle[index] || Link(node)) continue;
      std::vector<ValueId> others = node.inputs;
      if (CanUnscaleOperand(index)) read.emplace_back(std::exchange(others[0], kAbsent), index);
      Pin(others);
      if (CanScaleResult(index)) {
        written.emplace_back(node.outputs[0], index);
      } else {
        Pin(node.outputs);
      }
    }
    std::map<size_t, ChannelFamily> by_root;
    for (const auto& [id, index] : written) by_root[values_.Root(id)].writers.push_back(index);
    for (const auto& [id, index] : read) by_root[values_.Root(id)].readers.push_back(index);
    by_root.erase(values_.Root(Pinned()));
    std::erase_if(by_root, [](const auto& entry) {
      return entry.second.writers.empty() || entry.second.readers.empty();
    });
    AssignSlots(by_root);
    std::vector<ChannelFamily> families;
    for (auto& [root, family] : by_root) families.push_back(std::move(family));
    std::ranges::sort(families, {}, [](const ChannelFamily& family) { return family.writers[0]; });
    return families;
  }

 private:
  // Stands for all values that must stay as they are.
  size_t Pinned() const { return graph_.values.size(); }
  void Pin(const std::vector<ValueId>& ids) {
    for (const ValueId id : Reals(graph_, ids)) values_.Join(id, Pinned());
  }

  bool HasRangeForEachChannel(ValueId id) const {
    return Channels(id) == graph_.values[id].type.shape.back() && IsFinite(extremes_[id]);
  }

  void AddLink(ChannelLink link, bool moves) {
    values_.Join(link.operand, link.result);
    links_.emplace_back(std::move(link), moves);
  }

  // Returns whether factors pass through the node.
  bool Link(const Node& node) {
    if (PassesFactors(node)) {
      std::vector<int64_t> same(Channels(node.outputs[0]));
      std::iota(same.begin(), same.end(), 0);
      for (const ValueId id : Reals(graph_, node.inputs))
        AddLink({id, node.outputs[0], same}, false);
      return true;
    }
    std::optional<std::vector<ChannelLink>> links = LinkChannels(graph_, node);
    if (plan_.is_early || !links || !std::ranges::all_of(*links, [&](const ChannelLink& link) {
          return HasRangeForEachChannel(link.operand) && HasRangeForEachChannel(link.result);
        })) {
      return false;
    }
    for (ChannelLink& link : *links) AddLink(std::move(link), true);
    return true;
  }

  // For each node, whether it is one of a shuffle's three.
  std::vector<bool> LinkShuffles() {
    std::vector<bool> in_shuffle(graph_.nodes.size());
    const auto feeder = [&](int index) {
      if (index < 0 || !graph_.nodes[index].has_input(0)) return -1;
      const ValueId operand = graph_.nodes[index].inputs[0];
      return readers_[operand] == 1 ? producers_[operand] : -1;
    };
    for (int merge = 0; merge < std::ssize(graph_.nodes) && !plan_.is_early; ++merge) {
      const int transpose = feeder(merge);
      const int split = feeder(transpose);
      if (split < 0 || in_shuffle[split]) continue;
      std::optional<ChannelLink> link =
          LinkShuffle(graph_, graph_.nodes[split], graph_.nodes[transpose], graph_.nodes[merge]);
      if (!link || !HasRangeForEachChannel(link->operand) || !HasRangeForEachChannel(link->result))
        continue;
      for (const int index : {split, transpose})
        shuffled_.emplace_back(graph_.nodes[index].outputs[0], link->result);
      in_shuffle[split] = in_shuffle[transpose] = in_shuffle[merge] = true;
      AddLink(std::move(*link), true);
    }
    return in_shuffle;
  }

  void AssignSlots(std::map<size_t, ChannelFamily>& by_root) {
    const auto family_of = [&](ValueId id) {
      const auto found = by_root.find(values_.Root(id));
      return found == by_root.end() ? nullptr : &found->second;
    };
    // All channels of the families' tensors, one after the other.
    std::vector<size_t> firsts = {0};
    for (ValueId id = 0; id < std::ssize(graph_.values); ++id)
      firsts.push_back(firsts.back() + (family_of(id) != nullptr ? Channels(id) : 0));
    DisjointSets channels(firsts.back());
    for (const auto& [link, moves] : links_) {
      ChannelFamily* family = family_of(link.result);
      if (family == nullptr) continue;
      family->moves_channels = family->moves_channels || moves;
      for (size_t c = 0; c < link.sources.size(); ++c) {
        if (link.sources[c] >= 0)
          channels.Join(firsts[link.result] + c, firsts[link.operand] + link.sources[c]);
      }
    }
    std::vector<size_t> slots(firsts.back(), SIZE_MAX);
    for (ValueId id = 0; id < std::ssize(graph_.values); ++id) {
      for (size_t channel = firsts[id]; channel < firsts[id + 1]; ++channel) {
        ChannelFamily& family = *family_of(id);
        size_t& slot = slots[channels.Root(channel)];
        if (slot == SIZE_MAX) slot = family.factors++;
        family.slots[id].push_back(slot);
      }
    }
    for (const auto& inside : shuffled_) {
      if (ChannelFamily* family = family_of(inside.second)) family->shuffled.push_back(inside);
    }
  }

  // Scaling them would store them once more.
  bool SharesWeights(const Node& node) const {
    return readers_[node.inputs[kWeightsSlot]] > 1 && !plan_.is_early;
  }

  int64_t Channels(ValueId id) const { return std::ssize(extremes_[id]); }

  bool HasOneForEachChannel(const Node& node, size_t slot) const {
    const Value& value = graph_.values[node.inputs[slot]];
    const Shape& shape = value.type.shape;
    return value.is_constant() && shape.count() > 1 && shape.count() == shape.back() &&
           shape.count() == Channels(node.outputs[0]);
  }

  bool ReducesWithinChannels(const Node& node) const {
    const Value& axes = graph_.values[node.inputs[1]];
    const int last = graph_.values[node.inputs[0]].type.shape.rank() - 1;
    return axes.is_constant() && axes.type.dtype == DataType::kInt32 &&
           std::ranges::all_of(axes.values<int32_t>(),
                               [&](int32_t axis) { return axis >= 0 && axis < last; });
  }

  // Whether scaling a channel of all operands scales that channel of the result.
  bool PassesFactors(const Node& node) const {
    const bool homogeneous =
        node.op->has(Trait::kHomogeneous) && (!IsReduction(node) || ReducesWithinChannels(node));
    return homogeneous && !HasCeiling(node) && Channels(node.outputs[0]) > 1 &&
           std::ranges::all_of(Reals(graph_, node.inputs), [&](ValueId id) {
             return Channels(id) == Channels(node.outputs[0]);
           });
  }

  // An integer MUL has one scale for all its factors.
  bool IsFloatFactor(size_t index) const {
    const Node& node = graph_.nodes[index];
    return node.op == &ops::kMul && !plan_.is_integer(index) && !HasCeiling(node) &&
           HasOneForEachChannel(node, 1);
  }

  bool CanScaleResult(size_t index) const {
    const Node& node = graph_.nodes[index];
    if (node.op == &ops::kLayerNorm) {
      return node.has_input(1) && HasOneForEachChannel(node, 1) &&
             (!node.has_input(2) || HasOneForEachChannel(node, 2));
    }
    if (!IsEightBitLayer(graph_, plan_, index)) return IsFloatFactor(index);
    const Shape& weights = graph_.values[node.inputs[kWeightsSlot]].type.shape;
    return weights[ChannelAxis(node)] == Channels(node.outputs[0]) && !SharesWeights(node) &&
           IsFinite(extremes_[node.outputs[0]]);
  }

  bool CanUnscaleOperand(size_t index) const {
    const Node& node = graph_.nodes[index];
    if (IsFloatFactor(index)) return Channels(node.inputs[0]) == Channels(node.outputs[0]);
    if (!HasFloatWeights(graph_, node) || Channels(node.inputs[0]) < 2 || SharesWeights(node))
      return false;
    const Shape& weights = graph_.values[node.inputs[kWeightsSlot]].type.shape;
    const int64_t channels = Channels(node.inputs[0]);
    if (ChannelAxis(node) != 0) return weights.back() % channels == 0;
    // Only a convolution has groups.
    const int64_t groups = IsLayer(node) && IsImageOperator(node) ? channels / weights.back() : 1;
    return groups * weights.back() == channels && weights[0] % groups == 0;
  }

  const Graph& graph_;
  const Plan& plan_;
  const std::vector<ChannelRanges>& extremes_;
  std::vector<int> readers_;
  std::vector<int> producers_;
  DisjointSets values_;
  // Each with whether it moves channels.
  std::vector<std::pair<ChannelLink, bool>> links_;
  std::vector<std::pair<ValueId, ValueId>> shuffled_;
};

}  // namespace

bool IsEightBitLayer(const Graph& graph, const Plan& plan, size_t index) {
  return kEightBit.contains(plan.types[index]) && HasFloatWeights(graph, graph.nodes[index]);
}

bool HasCeiling(const Node& node) {
  const ops::Activation* clamp = FusedActivation(node);
  return clamp != nullptr && std::isfinite(ops::RealBounds(*clamp).highest);
}

std::vector<ChannelFamily> FindChannelFamilies(const Graph& graph, const Plan& plan,
                                               const std::vector<ChannelRanges>& extremes) {
  return FamilyFinder(graph, plan, extremes).Find();
}

}  // namespace octavo::quantize
