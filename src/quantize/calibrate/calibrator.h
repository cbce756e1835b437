#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <vector>

#include "graph/graph.h"
#include "octavo/session.h"
#include "quantize/calibrate/range.h"
#include "quantize/calibrate/sample_runner.h"
#include "quantize/calibrate/statistics.h"

namespace octavo::quantize {

// Runs a float graph on samples, and gathers Statistics for all its real tensors.
//
// NaN or infinity in a `required` tensor is an error. It names the first sample that failed, and
// may come from a later call. Any other such tensor gets the range kNotFinite.
class Calibrator {
 public:
  Calibrator(const Graph& graph, std::span<const ValueId> required, const RunOptions& options);

  void Add(std::span<const TensorView> sample);
  int64_t samples() const { return samples_; }

  // Call one of these, once. The second gives only the extremes of each of the graph's values.
  Statistics TakeStatistics();
  std::vector<Range> Finish();

 private:
  void RunPending();
  // Returns the place in `watched_` of the first tensor that is not finite, or else its size.
  size_t Observe(Runner& runner, const Sample& sample, Cohort& cohort) const;

  Graph graph_;
  // All real tensors, with the required ones first.
  std::vector<ValueId> watched_;
  size_t required_;
  SampleRunner runner_;
  // For each worker.
  std::vector<std::map<Magnitude, Cohort>> cohorts_;
  Statistics statistics_;
  std::vector<Sample> pending_;
  int64_t samples_ = 0;
};

// What a Calibrator gathers from these samples, with only the inputs required.
Statistics StatisticsOn(const Graph& graph, std::span<const Sample> samples,
                        const RunOptions& options);

}  // namespace octavo::quantize
