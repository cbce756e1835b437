#include "quantize/calibrator.h"

#include <algorithm>
#include <string>
#include <utility>

#include "base/error.h"

namespace octavo::quantize {
namespace {

// Enough that waking the threads costs little beside the work.
constexpr size_t kSamplesPerWorker = 4;

}  // namespace

std::string DescribeSample(int64_t index) {
  return Format("calibration sample {} (counting from 0)", index);
}

Calibrator::Calibrator(Graph graph, std::span<const ValueId> observed, const RunOptions& options)
    : graph_(std::move(graph)), max_memory_(options.max_memory), pool_(options.threads) {
  graph_.outputs.assign(observed.begin(), observed.end());
  RunOptions one_thread = options;
  one_thread.threads = 1;
  workers_.push_back({Runner(graph_, one_thread), std::vector<Range>(graph_.values.size())});
}

void Calibrator::Add(std::span<const TensorView> sample) {
  pending_.emplace_back(sample.begin(), sample.end());
  if (++samples_ == 1) {
    RunPending();
    HireWorkers();
  } else if (pending_.size() == workers_.size() * kSamplesPerWorker) {
    RunPending();
  }
}

std::vector<Range> Calibrator::Finish() {
  RunPending();
  std::vector<Range> ranges(graph_.values.size());
  for (const Worker& worker : workers_) {
    for (const ValueId id : graph_.outputs) ranges[id].Include(worker.ranges[id]);
  }
  return ranges;
}

void Calibrator::RunPending() {
  std::vector<std::string> errors(pending_.size());
  pool_.Run(std::ssize(workers_), [&](int64_t worker, int /*thread*/) {
    for (size_t index = worker; index < pending_.size(); index += workers_.size()) {
      try {
        Observe(workers_[worker], pending_[index]);
      } catch (const Error& error) {
        errors[index] = error.what();
      }
    }
  });
  const int64_t first = samples_ - std::ssize(pending_);
  pending_.clear();
  for (size_t index = 0; index < errors.size(); ++index) {
    if (!errors[index].empty()) {
      Fail("{}: {}", DescribeSample(first + index), errors[index]);
    }
  }
}

void Calibrator::Observe(Worker& worker, std::span<const Tensor> sample) const {
  std::vector<TensorView> inputs(sample.size());
  std::ranges::transform(sample, inputs.begin(), &Tensor::view);
  worker.runner.ResetState();
  const std::span<const TensorView> results = worker.runner.Run(inputs);

  worker.observed_bytes = 0;
  for (size_t index = 0; index < results.size(); ++index) {
    const ValueId id = graph_.outputs[index];
    const std::optional<Range> range = FiniteRange(results[index].values<float>());
    if (!range) {
      const bool is_input = std::ranges::count(graph_.inputs, id) > 0;
      Fail("{} {} holds NaN or infinity", is_input ? "input" : "tensor",
           Quoted(graph_.values[id].name));
    }
    worker.ranges[id].Include(*range);
    worker.observed_bytes += results[index].byte_size();
  }
}

// Each worker holds every observed tensor at once, so large models get fewer workers than threads.
void Calibrator::HireWorkers() {
  const uint64_t affordable = max_memory_ / std::max<uint64_t>(workers_[0].observed_bytes, 1);
  while (workers_.size() < std::min<uint64_t>(pool_.size(), affordable)) {
    workers_.push_back({workers_[0].runner.Clone(), workers_[0].ranges});
  }
}

}  // namespace octavo::quantize
