#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "octavo/export.h"
#include "octavo/model.h"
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

// Describes a model without running it. The inputs, outputs and layers are those of the signature,
// or of the main graph.
OCTAVO_API Inspection Inspect(const Model& model, std::string_view signature = {});

}  // namespace octavo
