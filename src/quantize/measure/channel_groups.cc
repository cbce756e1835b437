#include "quantize/measure/channel_groups.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>
#include <utility>

namespace octavo::quantize {
namespace {

using OutputChannel = OutputEnergy::Channel;

constexpr int64_t kLongestGroupedAxis = 4096;
// A group ends where the next channel has less than this share of the last one's energy.
constexpr double kEnergyGap = 0.01;
// Fewer values may be small by chance.
constexpr int64_t kFewestGroupValues = 8;
// A few small indices of a long axis are more likely a dark margin than a kind of their own.
constexpr size_t kShortAxis = 64;
// Scores that stay below this only say "no".
constexpr float kTellingProbability = 0.05F;
// Other values with less than this share of the energy are zero but for rounding errors.
constexpr double kNextToNothing = 1e-9;
constexpr size_t kBoxChannels = 4;

OutputChannel Total(std::span<const OutputChannel> channels, std::span<const int64_t> indices) {
  OutputChannel total;
  for (const int64_t index : indices) {
    const OutputChannel& channel = channels[index];
    total.energy.signal += channel.energy.signal;
    total.energy.noise += channel.energy.noise;
    total.lowest = std::min(total.lowest, channel.lowest);
    total.highest = std::max(total.highest, channel.highest);
    total.count += channel.count;
    total.nonzero += channel.nonzero;
  }
  return total;
}

double Variation(std::span<const OutputChannel> channels, std::span<const int64_t> indices) {
  double variation = 0;
  for (const int64_t index : indices) {
    const OutputChannel& channel = channels[index];
    if (channel.count == 0) continue;
    variation += std::max(channel.energy.signal - channel.sum * channel.sum / channel.count, 0.0);
  }
  return variation;
}

bool MayBeProbabilities(const OutputChannel& channel) {
  return channel.lowest >= 0 && channel.highest <= 1;
}

// Whether some channels are another kind of thing than the larger ones, and not just seldom active.
// Among values from 0 to 1, only boxes stand apart from scores.
bool StandsApart(std::span<const OutputChannel> channels, std::span<const int64_t> small,
                 std::span<const int64_t> large) {
  const OutputChannel smaller = Total(channels, small);
  const OutputChannel larger = Total(channels, large);
  if (!MayBeProbabilities(smaller) && smaller.energy.signal * larger.count <
                                          kNextToNothing * larger.energy.signal * smaller.count) {
    return false;
  }
  if (MayBeProbabilities(smaller) && MayBeProbabilities(larger) &&
      (large.size() != kBoxChannels || smaller.highest < kTellingProbability)) {
    return false;
  }
  return smaller.nonzero >= kFewestGroupValues && 2 * smaller.nonzero >= smaller.count &&
         (channels.size() <= kShortAxis || small.size() >= channels.size() / 4);
}

struct Grouping {
  std::vector<std::vector<int64_t>> groups;
  // The ratio of energies across the widest gap between two groups.
  double contrast = 1;
};

Grouping GroupBySize(std::span<const OutputChannel> channels) {
  const auto size = [&](int64_t index) { return channels[index].energy.signal; };
  std::vector<int64_t> order(channels.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), size);

  Grouping found;
  for (size_t first = 0, end = 0; first < order.size(); first = end) {
    for (end = first + 1; end < order.size(); ++end) {
      if (size(order[end]) < kEnergyGap * size(order[end - 1])) break;
    }
    const std::span<const int64_t> run = std::span(order).subspan(first, end - first);
    if (first == 0 || StandsApart(channels, run, found.groups.back())) {
      if (first > 0)
        found.contrast = std::max(found.contrast, size(order[first - 1]) / size(run[0]));
      found.groups.emplace_back();
    }
    found.groups.back().insert(found.groups.back().end(), run.begin(), run.end());
  }
  return found;
}

void AddValue(OutputChannel& channel, float expected, float actual) {
  if (!std::isfinite(expected)) return;
  const double error = double{expected} - actual;
  channel.energy.signal += double{expected} * expected;
  channel.energy.noise += std::isnan(error) ? INFINITY : error * error;
  channel.sum += expected;
  channel.lowest = std::min(channel.lowest, expected);
  channel.highest = std::max(channel.highest, expected);
  ++channel.count;
  channel.nonzero += expected != 0 ? 1 : 0;
}

}  // namespace

void Energy::Add(std::span<const float> expected, std::span<const float> actual) {
  for (size_t index = 0; index < std::max(expected.size(), actual.size()); ++index) {
    const double value = index < expected.size() ? expected[index] : 0;
    if (!std::isfinite(value)) continue;
    const double error = value - (index < actual.size() ? actual[index] : 0);
    signal += value * value;
    noise += error * error;
  }
  if (std::isnan(noise)) noise = INFINITY;
}

double Energy::sqnr_db() const {
  constexpr double kWorstSqnr = -300;
  return noise == 0 ? INFINITY : std::max(10 * std::log10(signal / noise), kWorstSqnr);
}

void OutputEnergy::Add(const Shape& shape, std::span<const float> expected,
                       std::span<const float> actual) {
  whole_.Add(expected, actual);
  if (!std::exchange(started_, true)) {
    for (const int64_t size : shape) axes_.emplace_back(size <= kLongestGroupedAxis ? size : 0);
  }
  if (std::ssize(axes_) != shape.rank() || expected.size() != actual.size()) axes_.clear();
  size_t stretch = 1;
  for (int axis = static_cast<int>(axes_.size()) - 1; axis >= 0; stretch *= shape[axis--]) {
    std::vector<Channel>& channels = axes_[axis];
    if (std::ssize(channels) != shape[axis]) channels.clear();
    for (size_t index = 0; !channels.empty() && index < expected.size();) {
      for (Channel& channel : channels) {
        for (const size_t end = index + stretch; index < end; ++index)
          AddValue(channel, expected[index], actual[index]);
      }
    }
  }
}

std::vector<OutputPart> OutputEnergy::Parts(size_t output) const {
  OutputPart whole{.output = output, .energy = whole_, .variation = whole_.signal};
  Grouping best;
  int best_axis = 0;
  for (int axis = 0; axis < std::ssize(axes_); ++axis) {
    Grouping grouping = GroupBySize(axes_[axis]);
    if (grouping.groups.size() == 1) {
      whole.variation = std::min(whole.variation, Variation(axes_[axis], grouping.groups[0]));
    } else if (grouping.contrast > best.contrast) {
      best = std::move(grouping);
      best_axis = axis;
    }
  }
  if (best.groups.empty()) return {whole};
  std::vector<OutputPart> parts;
  for (std::vector<int64_t>& group : best.groups) {
    std::ranges::sort(group);
    const std::vector<Channel>& channels = axes_[best_axis];
    parts.push_back(
        {output, best_axis, group, Total(channels, group).energy, Variation(channels, group)});
  }
  return parts;
}

}  // namespace octavo::quantize
