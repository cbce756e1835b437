#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "octavo/data.h"
#include "octavo/export.h"
#include "octavo/model.h"
#include "octavo/session.h"

namespace octavo {

struct BenchOptions {
  // By default, as many as take about `seconds`.
  std::optional<int64_t> runs;
  double seconds = 1;
  // Also time each layer, in further runs.
  bool profile = false;
  // By default, seeded random values of the inputs' default shapes, and zeros for indices.
  std::vector<Tensor> inputs;
  std::string signature;
  RunOptions run;
  Progress progress;
};

struct Benchmark {
  std::string kernels;
  int threads = 1;
  int64_t runs = 0;
  // Planning, packing the weights and the first run.
  double setup_seconds = 0;
  double min_seconds = 0;
  double median_seconds = 0;
  double p90_seconds = 0;
  // Each with its median time.
  std::vector<LayerTime> layers;
  std::vector<std::string> warnings;
};

// Times single runs, after a warm-up.
OCTAVO_API Benchmark Bench(const Model& model, const BenchOptions& options = {});

}  // namespace octavo
