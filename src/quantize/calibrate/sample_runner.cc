#include "quantize/calibrate/sample_runner.h"

#include <algorithm>
#include <string>
#include <utility>

#include "base/error.h"
#include "graph/bodies.h"
#include "ops/control/flow.h"

namespace octavo::quantize {

namespace {

// A loop may never end, and only the caller's thread can be interrupted.
int WorkersFor(const Graph& graph, const RunOptions& options) {
  return AnyNode(graph, [](const Node& node) { return ops::IsLoop(node); }) ? 1 : options.threads;
}

}  // namespace

std::vector<TensorView> ViewsOfSample(const Sample& sample) {
  std::vector<TensorView> views(sample.size());
  std::ranges::transform(sample, views.begin(), &Tensor::view);
  return views;
}

SampleRunner::SampleRunner(Graph graph, const RunOptions& options,
                           std::shared_ptr<const WeightStore> weights)
    : pool_(WorkersFor(graph, options)) {
  workers_.emplace_back(Compile(std::move(graph), options, std::move(weights)), 1);
  while (std::ssize(workers_) < pool_.size()) workers_.push_back(workers_[0].Clone());
}

void SampleRunner::ForEach(size_t count,
                           FunctionRef<void(size_t sample, size_t worker, Runner& runner)> run) {
  std::vector<std::string> errors(count);
  pool_.Run(std::min<int64_t>(pool_.size(), count), [&](int64_t worker, int /*thread*/) {
    for (size_t sample = worker; sample < count; sample += workers_.size()) {
      try {
        workers_[worker].ResetState();
        run(sample, worker, workers_[worker]);
      } catch (const Error& error) {
        errors[sample] = error.what();
      }
    }
  });
  for (const std::string& error : errors) {
    if (!error.empty()) Fail("{}", error);
  }
}

void SampleRunner::Run(size_t count, FunctionRef<std::vector<TensorView>(size_t sample)> inputs,
                       Visit visit) {
  ForEach(count, [&](size_t sample, size_t worker, Runner& runner) {
    visit(sample, worker, runner.Run(inputs(sample)));
  });
}

void SampleRunner::Run(std::span<const Sample> samples, Visit visit) {
  Run(
      samples.size(), [&](size_t sample) { return ViewsOfSample(samples[sample]); }, visit);
}

void SampleRunner::RunInOrder(std::span<const Sample> samples,
                              FunctionRef<void(std::span<const TensorView> results)> visit) {
  while (!samples.empty()) {
    // With one sample for each worker, all results are still there afterwards.
    std::vector<std::span<const TensorView>> held(std::min(samples.size(), workers_.size()));
    Run(samples.first(held.size()),
        [&](size_t sample, size_t /*worker*/, std::span<const TensorView> results) {
          held[sample] = results;
        });
    for (const std::span<const TensorView> results : held) visit(results);
    samples = samples.subspan(held.size());
  }
}

}  // namespace octavo::quantize
