#include "quantize/tune/equalize.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "base/function_ref.h"
#include "ops/kinds.h"
#include "passes/fuse.h"
#include "quantize/plan/encoding.h"
#include "quantize/tune/channel_families.h"

namespace octavo::quantize {
namespace {

constexpr float kLargestChannelFactor = 4096;
// Factors must cut the noise to this share.
constexpr double kWorthFactors = 0.95;
// An end that is close to zero, such as a GELU's lowest, can move out to this share of the other at
// little cost. Which share is best depends on how many channels lean on it.
constexpr std::array kEndShares = {1.0F / 8, 1.0F / 32, 1.0F / 3};

// How far each channel can grow within the whole.
std::vector<float> Headroom(const ChannelRanges& channels, Range whole,
                            float end_share = kEndShares[0]) {
  whole.Include({-whole.highest * end_share, -whole.lowest * end_share});
  std::vector<float> room;
  for (const Range& channel : channels) {
    float factor = channel.magnitude() > 0 ? kLargestChannelFactor : 1;
    if (channel.lowest < 0) factor = std::min(factor, whole.lowest / channel.lowest);
    if (channel.highest > 0) factor = std::min(factor, whole.highest / channel.highest);
    room.push_back(std::max(factor, 1.0F));
  }
  return room;
}

// The factors of one tensor's channels.
std::vector<float> FactorsOf(const ChannelFamily& family, ValueId id, std::span<const float> all) {
  std::vector<float> factors;
  for (const size_t slot : family.slots.at(id)) factors.push_back(all[slot]);
  return factors;
}

ChannelRanges Scaled(ChannelRanges channels, std::span<const float> factors) {
  for (size_t c = 0; c < channels.size(); ++c)
    channels[c] = {channels[c].lowest * factors[c], channels[c].highest * factors[c]};
  return channels;
}

// Calls `visit(index, output channel, input channel)` for each element of a node's operand 1: a
// layer's weights, or the factors of a MUL or a layer norm.
template <class Visit>
void ForEachWeight(const Graph& graph, const Node& node, int64_t input_channels,
                   const Visit& visit) {
  const Shape& shape = graph.values[node.inputs[kWeightsSlot]].type.shape;
  const int64_t count = shape.count();
  const int64_t last = shape.back();
  const bool by_last_axis = node.op->scales != ScaleRule::kWeighted || ChannelAxis(node) != 0;
  const int64_t outputs_per_group =
      by_last_axis ? last / input_channels : shape[0] * last / input_channels;
  for (int64_t start = 0; start < count; start += last) {
    const int64_t output = start / (count / shape[0]);
    const int64_t first = by_last_axis ? 0 : output / outputs_per_group * last;
    for (int64_t i = 0; i < last; ++i) {
      visit(start + i, by_last_axis ? i : output, by_last_axis ? i / outputs_per_group : first + i);
    }
  }
}

class Equalizer {
 public:
  Equalizer(Graph& graph, const Plan& plan, std::vector<ChannelRanges>& extremes)
      : graph_(graph), plan_(plan), extremes_(extremes) {}

  // Larger channels lose less to rounding, but leave their readers' weights fewer steps. So the
  // factors are whichever power of the headroom makes the sum of both errors least.
  void Balance(const ChannelFamily& family) {
    const auto reads_bytes = [&](size_t index) { return IsEightBitLayer(graph_, plan_, index); };
    const auto writes_bytes = [&](size_t index) {
      return reads_bytes(index) && plan_.writes_integers(index);
    };
    if (std::ranges::none_of(family.writers, writes_bytes) &&
        std::ranges::none_of(family.readers, reads_bytes)) {
      return;
    }
    std::vector<float> best;
    double least = Noise(family, std::vector<float>(family.factors, 1));
    if (!plan_.is_early) least *= kWorthFactors;
    std::vector<float> tried;
    for (const float end_share :
         std::span(kEndShares).first(plan_.is_early ? 1 : kEndShares.size())) {
      const std::vector<float> room = FamilyHeadroom(family, end_share);
      if (room == std::exchange(tried, room)) continue;
      for (const float power : {0.25F, 0.5F, 0.75F, 1.0F}) {
        std::vector<float> factors = room;
        for (float& factor : factors) factor = std::pow(factor, power);
        if (const double noise = Noise(family, factors); noise < least) {
          least = noise;
          best = std::move(factors);
        }
      }
    }
    if (!best.empty()) Apply(family, best);
  }

 private:
  bool HasOneWeightScale(size_t index) const {
    return IsEightBitLayer(graph_, plan_, index) &&
           (!plan_.per_channel || plan_.types[index] == DataType::kUint8);
  }

  // The range that the family's tensors share, if they do.
  Range SharedRange(const ChannelFamily& family, std::span<const float> factors) const {
    Range whole;
    if (!family.moves_channels) return whole;
    for (const auto& [id, slots] : family.slots)
      whole.Include(Whole(Scaled(extremes_[id], FactorsOf(family, id, factors))));
    return whole;
  }

  std::vector<float> FamilyHeadroom(const ChannelFamily& family, float end_share) const {
    std::vector<float> room(family.factors, INFINITY);
    const auto limit = [&](ValueId id, const ChannelRanges& channels, Range whole) {
      whole.Include(Whole(channels));
      const std::vector<float> own = Headroom(channels, whole, end_share);
      const std::vector<size_t>& slots = family.slots.at(id);
      for (size_t c = 0; c < own.size(); ++c) room[slots[c]] = std::min(room[slots[c]], own[c]);
    };
    const Range shared = SharedRange(family, std::vector<float>(family.factors, 1));
    for (const auto& [id, slots] : family.slots) limit(id, extremes_[id], shared);
    for (const size_t index : family.writers) {
      const Node& node = graph_.nodes[index];
      const ValueId result = node.outputs[0];
      if (HasCeiling(node)) limit(result, extremes_[result], {});
      if (!HasOneWeightScale(index)) continue;
      const Value& weights = graph_.values[node.inputs[kWeightsSlot]];
      ChannelRanges channels(extremes_[result].size());
      ForEachStretch(weights, ChannelAxis(node),
                     [&](size_t channel, std::span<const float> values) {
                       channels[channel].Include({0, ConstantRange(weights, values).magnitude()});
                     });
      limit(result, channels, {});
    }
    return room;
  }

  double Noise(const ChannelFamily& family, std::span<const float> all) const {
    const Range shared = SharedRange(family, all);
    double noise = 0;
    for (const size_t reader : family.readers) {
      const ValueId operand = graph_.nodes[reader].inputs[0];
      const std::vector<float> factors = FactorsOf(family, operand, all);
      Range whole =
          Whole(plan_.is_early ? extremes_[operand] : Scaled(extremes_[operand], factors));
      whole.Include(shared);
      noise += ReaderNoise(reader, factors, CoveringScale(whole, DataType::kInt8));
    }
    return noise;
  }

  // An estimate of the squared error that rounding a node's operand and weights adds to its result.
  double ReaderNoise(size_t index, std::span<const float> factors, double step) const {
    // A channel's typical value, as a share of its largest.
    constexpr double kTypical = 0.15;
    const Node& node = graph_.nodes[index];
    const ChannelRanges& channels = extremes_[node.inputs[0]];
    const Value& constant = graph_.values[node.inputs[kWeightsSlot]];
    const std::span<const float> weights = constant.values<float>();
    const bool rounded = plan_.is_integer(index);
    std::vector<double> largest(std::max(constant.type.shape[0], constant.type.shape.back()));
    std::vector<double> energies(largest.size());
    double gain = 0;
    ForEachWeight(graph_, node, std::ssize(factors),
                  [&](int64_t at, int64_t output, int64_t input) {
                    const double weight = weights[at] / factors[input];
                    const double typical = kTypical * channels[input].magnitude() * factors[input];
                    gain += weight * weight;
                    largest[output] = std::max(largest[output], std::abs(weight));
                    energies[output] += typical * typical;
                  });
    if (HasOneWeightScale(index)) std::ranges::fill(largest, std::ranges::max(largest));
    double noise = gain * step * step;
    for (size_t output = 0; rounded && output < largest.size(); ++output) {
      noise +=
          energies[output] * std::pow(largest[output] / (plan_.four_bit[index] ? 7 : INT8_MAX), 2);
    }
    return noise;
  }

  // If other nodes share the constant, this one gets a copy.
  void ChangeConstant(Node& node, size_t slot, FunctionRef<void(std::span<float>)> change) {
    const Value constant = graph_.values[node.inputs[slot]];
    std::vector<float> values(constant.values<float>().begin(), constant.values<float>().end());
    change(values);
    if (node.inputs[slot] < std::ssize(readers_) && readers_[node.inputs[slot]] > 1)
      node.inputs[slot] = graph_.Add(constant);
    graph_.values[node.inputs[slot]].data = SharedBytes(std::move(values));
  }

  void Apply(const ChannelFamily& family, std::span<const float> all) {
    for (const size_t index : family.writers) {
      Node& node = graph_.nodes[index];
      const std::vector<float> factors = FactorsOf(family, node.outputs[0], all);
      for (const size_t slot : {kWeightsSlot, kBiasSlot}) {
        if (!node.has_input(slot)) continue;
        ChangeConstant(node, slot, [&](std::span<float> values) {
          const size_t stretch = ChannelAxis(node) == 0 ? values.size() / factors.size() : 1;
          for (size_t i = 0; i < values.size(); ++i)
            values[i] *= factors[i / stretch % factors.size()];
        });
      }
    }
    for (const size_t index : family.readers) {
      Node& node = graph_.nodes[index];
      const std::vector<float> factors = FactorsOf(family, node.inputs[0], all);
      ChangeConstant(node, kWeightsSlot, [&](std::span<float> values) {
        ForEachWeight(
            graph_, node, std::ssize(factors),
            [&](int64_t at, int64_t /*output*/, int64_t input) { values[at] /= factors[input]; });
      });
    }
    for (const auto& [id, slots] : family.slots)
      extremes_[id] = Scaled(extremes_[id], FactorsOf(family, id, all));
    for (const auto& [inside, result] : family.shuffled)
      extremes_[inside] = {Whole(extremes_[result])};
  }

  Graph& graph_;
  const Plan& plan_;
  std::vector<ChannelRanges>& extremes_;
  std::vector<int> readers_ = CountReaders(graph_);
};

}  // namespace

bool HasUnevenChannels(const ChannelRanges& channels, float share) {
  double noise = 0;
  for (const double room : Headroom(channels, Whole(channels))) noise += 1 / (room * room);
  return noise < share * static_cast<double>(channels.size());
}

void AllowForUnseenValues(ChannelRanges& channels, const ChannelRanges& of_a_part) {
  constexpr float kLeastGrowth = 1.25F;
  constexpr float kMostGrowth = 8;
  if (channels.empty() || !IsFinite(channels) || channels.size() != of_a_part.size()) return;
  std::vector<float> growths;
  for (size_t c = 0; c < channels.size(); ++c) {
    const float part = of_a_part[c].magnitude();
    const float all = channels[c].magnitude();
    growths.push_back(all > kMostGrowth * part    ? kMostGrowth
                      : all > kLeastGrowth * part ? all / part
                                                  : kLeastGrowth);
  }
  std::ranges::sort(growths);
  const float growth = growths[growths.size() * 9 / 10];
  const Range whole = Whole(channels);
  for (Range& channel : channels) {
    channel = {std::max(channel.lowest * growth, whole.lowest),
               std::min(channel.highest * growth, whole.highest)};
  }
}

void Equalize(Graph& graph, const Plan& plan, std::vector<ChannelRanges>& extremes) {
  Equalizer equalizer(graph, plan, extremes);
  for (const ChannelFamily& family : FindChannelFamilies(graph, plan, extremes))
    equalizer.Balance(family);
  extremes.resize(graph.values.size());
}

}  // namespace octavo::quantize
