#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "base/thread_pool.h"
#include "graph/graph.h"
#include "octavo/session.h"
#include "quantize/range.h"
#include "runtime/runner.h"

namespace octavo::quantize {

// How messages call a sample.
std::string DescribeSample(int64_t index);

// Runs a float graph on samples, and keeps only the range of each observed tensor.
//
// Each sample runs on one thread from fresh state, so the ranges do not depend on the number of
// threads. An error names the first sample that failed, and may come from a later call.
class Calibrator {
 public:
  Calibrator(Graph graph, std::span<const ValueId> observed, const RunOptions& options);

  void Add(std::span<const TensorView> sample);
  int64_t samples() const { return samples_; }

  // The range of each of the graph's values: just zero for those that were not observed.
  std::vector<Range> Finish();

 private:
  struct Worker {
    Runner runner;
    std::vector<Range> ranges;
    uint64_t observed_bytes = 0;
  };

  void RunPending();
  void Observe(Worker& worker, std::span<const Tensor> sample) const;
  void HireWorkers();

  Graph graph_;
  uint64_t max_memory_;
  ThreadPool pool_;
  std::vector<Worker> workers_;
  std::vector<std::vector<Tensor>> pending_;
  int64_t samples_ = 0;
};

}  // namespace octavo::quantize
