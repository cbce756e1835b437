#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "octavo/convert.h"
#include "octavo/data.h"
#include "octavo/model.h"
#include "octavo/quantize.h"
#include "octavo/session.h"

namespace octavo::summary {

struct OutputNoise {
  std::string name;
  // Infinite if the outputs are equal.
  double sqnr_db = 0;
};

// A quantized model beside the float model that it was made from.
struct Comparison {
  int64_t samples = 0;
  // The share of samples with the same best class, if the only output holds class scores.
  std::optional<double> agreement;
  std::vector<OutputNoise> outputs;
  double float_seconds = 0;
  double quantized_seconds = 0;
};

// `samples` are for the float model. A slow model is given only the first few.
Comparison Compare(const Model& original, const Model& quantized, Dataset& samples,
                   const RunOptions& run, const Progress& progress);

// What `octavo quantize` did.
struct Quantization {
  std::string path;
  int64_t calibration_samples = 0;
  uint64_t float_bytes = 0;
  uint64_t quantized_bytes = 0;
  Comparison comparison;
  std::vector<FloatLayer> float_layers;
  std::vector<std::string> warnings;
};

// What `octavo convert` did.
struct Conversion {
  std::string path;
  uint64_t bytes = 0;
  ConvertResult result;
};

}  // namespace octavo::summary
