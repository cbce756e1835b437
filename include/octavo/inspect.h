#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "octavo/export.h"
#include "octavo/model.h"
#include "octavo/target.h"
#include "octavo/tensor.h"

namespace octavo {

struct SignatureInfo {
  std::string name;
  std::vector<TensorInfo> inputs;
  std::vector<TensorInfo> outputs;
};

struct OperatorCount {
  std::string op;
  int64_t count = 0;
  bool supported = true;
  // Why not, where the operator's name does not say.
  std::string reason;
};

// One operator of the file, with the shapes that the file declares.
struct LayerInfo {
  std::string op;
  std::vector<std::string> inputs;
  std::vector<TensorInfo> outputs;
};

struct Inspection {
  std::string description;
  std::vector<TensorInfo> inputs;
  std::vector<TensorInfo> outputs;
  std::vector<SignatureInfo> signatures;
  // Over all of the model's graphs, the commonest first.
  std::vector<OperatorCount> operators;
  // The elements of float and quantized constants, over all graphs.
  int64_t parameters = 0;
  std::vector<LayerInfo> layers;
};

// A part of a model that a target's runtime does not run as well as it might.
struct TargetFinding {
  enum class Kind {
    kRefused,    // The file does not load or run.
    kInexact,    // It computes other results than Octavo does.
    kFloat,      // In a quantized model, it computes in float.
    kSlow,       // It is left to the runtime's plain kernels.
    kUnchecked,  // Octavo lacks the operator, and cannot tell.
  };

  Kind kind = Kind::kRefused;
  // Of the layer. Both are empty if this is about the whole file.
  std::string name;
  std::string op;
  std::string reason;
};

// What a model takes on a microcontroller.
struct Footprint {
  uint64_t flash_bytes = 0;
  // tflite-micro's tensor arena needs no more.
  uint64_t arena_bytes = 0;
  // The methods of MicroMutableOpResolver to call, such as "AddConv2D".
  std::vector<std::string> operators;
};

struct TargetReport {
  Target target = Target::kDefault;
  std::vector<TargetFinding> findings;
  // For Target::kMicro, if nothing is refused.
  std::optional<Footprint> footprint;
};

// Describes a model without running it. The inputs, outputs and layers are those of the signature,
// or of the main graph.
OCTAVO_API Inspection Inspect(const Model& model, std::string_view signature = {});

// What would not load, or would fall back, in the target's runtime with its default options. For a
// model that was made in memory, this is about the file that it would be saved as.
OCTAVO_API TargetReport InspectFor(const Model& model, Target target);

}  // namespace octavo
