#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "octavo/data.h"
#include "octavo/export.h"
#include "octavo/model.h"
#include "octavo/quantize.h"
#include "octavo/session.h"

namespace octavo {

struct CompareOptions {
  // How many of the samples the layers are measured on, or 0 to leave the layers out. By default
  // up to 256, and fewer for a large model.
  std::optional<int64_t> layer_samples;
  RunOptions run;
  Progress progress;
};

struct GroupComparison {
  ChannelGroup group;
  double sqnr_db = 0;
};

struct OutputComparison {
  std::string name;
  // Every SQNR is infinite if the values are equal.
  double sqnr_db = 0;
  // Empty unless its channels differ much in size, as boxes and scores do.
  std::vector<GroupComparison> groups;
};

// A detector's boxes over all samples, after non-maximum suppression within each class.
struct Detections {
  static constexpr double kLowestScore = 0.25;
  // Both are an intersection over a union.
  static constexpr double kSuppressingOverlap = 0.45;
  static constexpr double kKeptOverlap = 0.5;

  int64_t float_count = 0;
  int64_t quantized_count = 0;
  // Of the float model's, those that a quantized one of the same class overlaps.
  int64_t kept = 0;
};

struct Interval {
  double lowest = 0;
  double highest = 0;
};

// A layer of the quantized model, run alone on the float model's values. Each rounding counts for
// the layer whose precision decides it. Float operators that add no error are left out.
struct LayerComparison {
  // In the float model.
  std::string name;
  std::string quantized_name;
  // "INPUT" for the rounding of a model's input.
  std::string op;
  // "name", "structure" or "values".
  std::string matched_by;
  // The indices of the layers whose results it reads, with no float operator between.
  std::vector<int64_t> reads;
  Shape shape;
  // The type that it computes on. An integer layer may give real results.
  DataType activations = DataType::kFloat32;
  // For example "int4". Empty if the layer has none.
  std::string weights;
  // Its weights have several channels, but one scale.
  bool per_tensor = false;
  // Its channels are multiples of the float model's, as after equalization.
  bool rescaled = false;

  // Of the layer's result.
  double own_sqnr_db = 0;
  // Of the model's worst output or group of channels, if every other layer is float.
  double output_sqnr_db = 0;
  std::optional<double> output_agreement;
  double seconds = 0;

  // What the tensor's type can hold, if it is quantized, and the share of values outside that.
  std::optional<Interval> range;
  double clipped = 0;
  // The float model's values, rescaled if the layer is, and their counts in equal bins.
  Interval values;
  std::vector<int64_t> histogram;
  // Those four describe the operand that the layer rounds, and not its result.
  bool shows_operand = false;

  // What layers are ranked by: the ratio of noise to signal if every other layer is float, summed
  // over the outputs or their groups.
  double output_noise = 0;
  // That and `output_sqnr_db` come from gradients, and there is no `output_agreement`.
  bool estimated = false;
};

// A layer whose result the other model lacks. It is measured as part of the next that is matched.
struct UnmatchedLayer {
  std::string name;
  std::string op;
  bool in_float_model = false;
};

struct Comparison {
  int64_t samples = 0;
  // The share of samples with the same best class, if the only output holds class scores.
  std::optional<double> agreement;
  std::vector<OutputComparison> outputs;
  double float_seconds = 0;
  double quantized_seconds = 0;
  // The constants, as they are stored.
  uint64_t float_weight_bytes = 0;
  uint64_t quantized_weight_bytes = 0;

  int64_t layer_samples = 0;
  // In the order in which they run.
  std::vector<LayerComparison> layers;
  std::vector<UnmatchedLayer> unmatched;
  std::vector<std::string> warnings;
  // If the outputs clearly hold boxes and scores, and the float model detects something.
  std::optional<Detections> detections;
};

// Compares a float model with a quantized form of it, given in either order. Their formats, tensor
// names, layouts and input and output types may differ. `samples` are for the float model.
OCTAVO_API Comparison Compare(const Model& a, const Model& b, Dataset& samples,
                              const CompareOptions& options = {});

}  // namespace octavo
