#include "quantize/calibrate/calibrator.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "ops/control/watch.h"
#include "quantize/budget.h"
#include "quantize/plan/plan.h"

namespace octavo::quantize {
namespace {

// Enough that waking the threads costs little beside the work.
constexpr size_t kSamplesPerWorker = 4;

std::vector<ValueId> AllReals(const Graph& graph, std::span<const ValueId> first) {
  std::vector<ValueId> reals(first.begin(), first.end());
  std::vector<bool> listed(graph.values.size());
  for (const ValueId id : first) listed[id] = true;
  for (const Node& node : graph.nodes) {
    for (const ValueId id : Reals(graph, node.outputs)) {
      if (!listed[id]) reals.push_back(id);
    }
  }
  return reals;
}

}  // namespace

Calibrator::Calibrator(const Graph& graph, std::span<const ValueId> required,
                       const RunOptions& options)
    : graph_(graph),
      watched_(AllReals(graph, required)),
      required_(required.size()),
      runner_(ops::OnlyWatching(graph, watched_), options),
      cohorts_(options.threads),
      statistics_{.room = Budget(options).samples} {}

void Calibrator::Add(std::span<const TensorView> sample) {
  pending_.emplace_back(sample.begin(), sample.end());
  if (++samples_ == 1 || pending_.size() == cohorts_.size() * kSamplesPerWorker) RunPending();
}

Statistics Calibrator::TakeStatistics() {
  RunPending();
  for (const auto& cohorts : cohorts_) {
    for (const auto& [magnitude, cohort] : cohorts) statistics_.cohorts[magnitude].Include(cohort);
  }
  return std::move(statistics_);
}

std::vector<Range> Calibrator::Finish() { return TensorRanges(TakeStatistics().Extremes()); }

void Calibrator::RunPending() {
  const int64_t first = samples_ - std::ssize(pending_);
  runner_.ForEach(pending_.size(), [&](size_t sample, size_t worker, Runner& runner) {
    const int64_t position = first + static_cast<int64_t>(sample);
    Cohort& cohort = cohorts_[worker][MagnitudeOf(pending_[sample])];
    cohort.Include({1, position});
    const size_t flawed = Observe(runner, pending_[sample], cohort);
    if (flawed >= required_) return;
    const ValueId id = watched_[flawed];
    Fail("{}: {} {} holds NaN or infinity", DescribeSample(position),
         std::ranges::count(graph_.inputs, id) > 0 ? "input" : "tensor",
         Quoted(graph_.values[id].name));
  });
  for (Sample& sample : std::exchange(pending_, {})) statistics_.Keep(std::move(sample));
}

size_t Calibrator::Observe(Runner& runner, const Sample& sample, Cohort& cohort) const {
  cohort.extremes.resize(graph_.values.size());
  size_t flawed = watched_.size();
  runner.Run(ViewsOfSample(sample), [&](size_t tag, const TensorView& tensor) {
    if (const std::optional<ChannelRanges> channels = FiniteChannelRanges(tensor)) {
      IncludeChannels(cohort.extremes[watched_[tag]], *channels);
    } else {
      cohort.extremes[watched_[tag]] = {kNotFinite};
      flawed = std::min(flawed, tag);
    }
  });
  return flawed;
}

Statistics StatisticsOn(const Graph& graph, std::span<const Sample> samples,
                        const RunOptions& options) {
  Calibrator calibrator(graph, Reals(graph, graph.inputs), options);
  for (const Sample& sample : samples) calibrator.Add(ViewsOfSample(sample));
  return calibrator.TakeStatistics();
}

}  // namespace octavo::quantize
