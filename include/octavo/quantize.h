#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "octavo/data.h"
#include "octavo/export.h"
#include "octavo/model.h"
#include "octavo/session.h"

namespace octavo {

enum class WeightType { kInt8, kInt4 };
enum class ActivationType { kInt8, kUint8, kInt16 };
enum class IoType { kFloat, kInteger };

struct QuantizeOptions {
  WeightType weights = WeightType::kInt8;
  ActivationType activations = ActivationType::kInt8;
  // One scale for each weight tensor, in place of one for each output channel.
  bool per_tensor = false;
  // Whether float inputs and outputs stay float or take the activations' type.
  IoType io = IoType::kFloat;
  // For the calibration runs.
  RunOptions run;
  Progress progress;
};

// A layer that has no integer form, and so still computes in float.
struct FloatLayer {
  std::string name;
  std::string op;
};

struct QuantizeResult {
  Model model;
  int64_t samples = 0;
  std::vector<FloatLayer> float_layers;
  std::vector<std::string> warnings;
};

// Post-training quantization. Reads `samples` once, in memory that does not grow with their number.
OCTAVO_API QuantizeResult Quantize(const Model& model, SampleStream& samples,
                                   const QuantizeOptions& options = {});

}  // namespace octavo
