#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "octavo/compare.h"
#include "octavo/convert.h"
#include "octavo/finetune.h"
#include "octavo/inspect.h"
#include "octavo/quantize.h"

namespace octavo::summary {

// What `octavo quantize` did.
struct Quantization {
  std::string path;
  int64_t calibration_samples = 0;
  uint64_t float_bytes = 0;
  uint64_t quantized_bytes = 0;
  Comparison comparison;
  std::vector<FloatLayer> float_layers;
  std::vector<std::string> warnings;
  Verdict verdict;
  // Whether --min-sqnr or --min-agreement set its floor.
  bool has_own_target = false;
  TargetReport target;
};

// What `octavo finetune` did.
struct Finetuning {
  std::string path;
  uint64_t bytes = 0;
  FinetuneResult result;
  TargetReport target;
};

// What `octavo convert` did.
struct Conversion {
  std::string path;
  uint64_t bytes = 0;
  ConvertResult result;
  TargetReport target;
};

}  // namespace octavo::summary
