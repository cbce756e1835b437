#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "octavo/export.h"
#include "octavo/model.h"
#include "octavo/tensor.h"

// The training rewrite on its own: it folds batch norms, and makes a float model's forward pass
// suffer the rounding of integer inference. docs/training-rewrite.md has the rules.
namespace octavo {

// Which range a training step quantizes with.
enum class RangeWiring {
  kFresh,   // The one that includes this batch. Every run updates the ranges.
  kStored,  // The one from before it. Only a run that fetches the variables updates them.
};

struct RewriteOptions {
  // From 2 to 8.
  int weight_bits = 8;
  int activation_bits = 8;
  // Ranges are centred on zero.
  bool symmetric = false;
  // Weights do without their lowest code.
  bool narrow_weights = true;
  // If not empty, only the nodes under this name get quantizers.
  std::string scope;

  // The rest concerns only training graphs. Steps count from 1.
  RangeWiring wiring = RangeWiring::kFresh;
  // Weights have a moving average of their range, as activations do, and not its last value.
  bool average_weight_ranges = false;
  double ema_decay = 0.999;
  double batch_norm_decay = 0.997;
  // The first step that is quantized.
  int64_t quant_delay = 0;
  // The first step in which batch norms use their moving statistics, and no longer update them.
  std::optional<int64_t> freeze_bn_delay;
};

// Ranges and moving statistics, by name.
using Variables = std::map<std::string, Tensor>;

// Each run of a Session on the result is a training step's forward pass. To read the variables
// after it, fetch them.
OCTAVO_API Model RewriteForTraining(const Model& model, const RewriteOptions& options = {});

// The result has the same quantizers and updates nothing. Convert makes an integer model of it.
// Variables that are not given keep their initial values.
OCTAVO_API Model RewriteForEvaluation(const Model& model, const RewriteOptions& options = {},
                                      const Variables& variables = {});

// An input is named after the node that computes it, if one does.
struct NodeInfo {
  std::string name;
  std::string op;
  std::vector<std::string> inputs;
};

struct QuantizerInfo {
  // Such as "conv1/weights_quant".
  std::string name;
  // What it reads, as in NodeInfo.
  std::string input;
  std::string min;
  std::string max;
  // The nodes that read its result.
  std::vector<std::string> readers;
  int bits = 8;
  bool narrow = false;
};

struct GraphListing {
  std::vector<NodeInfo> nodes;
  // The FakeQuantWithMinMaxVars nodes.
  std::vector<QuantizerInfo> quantizers;
  // Those of a training graph.
  std::vector<std::string> variables;
};

// Lists the main graph of any model.
OCTAVO_API GraphListing ListGraph(const Model& model);

}  // namespace octavo
