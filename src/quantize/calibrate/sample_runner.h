#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <vector>

#include "base/function_ref.h"
#include "base/thread_pool.h"
#include "graph/graph.h"
#include "octavo/session.h"
#include "runtime/runner.h"

namespace octavo::quantize {

// One tensor for each of a graph's inputs.
using Sample = std::vector<Tensor>;

std::vector<TensorView> ViewsOfSample(const Sample& sample);

// Runs a graph on many samples. Each runs on one thread from fresh state, so no result depends on
// the number of threads.
class SampleRunner {
 public:
  // `worker` is below the number of threads, and no two calls have the same one at the same time.
  using Visit =
      FunctionRef<void(size_t sample, size_t worker, std::span<const TensorView> results)>;

  // `weights` is for graphs that have their weights in common.
  SampleRunner(Graph graph, const RunOptions& options,
               std::shared_ptr<const WeightStore> weights = std::make_shared<WeightStore>());

  // Lends `run` a runner for each sample. These all throw the error of the first sample that fails.
  void ForEach(size_t count, FunctionRef<void(size_t sample, size_t worker, Runner& runner)> run);
  void Run(size_t count, FunctionRef<std::vector<TensorView>(size_t sample)> inputs, Visit visit);
  void Run(std::span<const Sample> samples, Visit visit);
  // Visits on the caller's thread, for sums whose order matters.
  void RunInOrder(std::span<const Sample> samples,
                  FunctionRef<void(std::span<const TensorView> results)> visit);

 private:
  ThreadPool pool_;
  std::vector<Runner> workers_;
};

}  // namespace octavo::quantize
