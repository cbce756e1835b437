#include "quantize/tune/stepper.h"

#include <utility>

#include "graph/excerpt.h"

namespace octavo::quantize {

Stepper::Stepper(const Graph& graph, std::span<const Sample* const> samples, RunOptions options)
    : graph_(graph),
      options_(std::move(options)),
      needed_until_(graph.values.size()),
      live_(samples.size()) {
  for (size_t index = 0; index < graph.nodes.size(); ++index) {
    for (const ValueId id : graph.nodes[index].inputs) {
      if (id != kAbsent) needed_until_[id] = index + 1;
    }
  }
  for (size_t sample = 0; sample < samples.size(); ++sample) {
    for (size_t slot = 0; slot < graph.inputs.size(); ++slot) {
      live_[sample].emplace(graph.inputs[slot], (*samples[sample])[slot]);
    }
  }
}

void Stepper::AdvanceTo(size_t end) {
  std::vector<ValueId> sources;
  for (const auto& [id, tensor] : live_[0]) sources.push_back(id);
  std::vector<int> nodes;
  std::vector<ValueId> kept;
  for (; next_ < end; ++next_) {
    nodes.push_back(static_cast<int>(next_));
    for (const ValueId id : graph_.nodes[next_].outputs) {
      if (needed_until_[id] > end) kept.push_back(id);
    }
  }
  if (kept.empty()) return;

  const auto inputs = [&](size_t sample) {
    std::vector<TensorView> views;
    for (const auto& [id, tensor] : live_[sample]) views.push_back(tensor.view());
    return views;
  };
  const auto keep = [&](size_t sample, size_t /*worker*/, std::span<const TensorView> results) {
    for (size_t slot = 0; slot < results.size(); ++slot) {
      live_[sample].emplace(kept[slot], results[slot]);
    }
    std::erase_if(live_[sample],
                  [&](const auto& live) { return needed_until_[live.first] <= end; });
  };
  SampleRunner(Excerpt(graph_, nodes, sources, kept), options_).Run(live_.size(), inputs, keep);
}

}  // namespace octavo::quantize
