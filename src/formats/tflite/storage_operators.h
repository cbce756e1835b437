#pragma once

#include <string>

#include "ops/layers/convolution.h"
#include "ops/op.h"

// Operators that only a file has. Reading replaces each, and writing adds those that it needs.
namespace octavo::tflite {

// Gives the dense form of a sparse constant. NoAttributes.
inline constexpr OpDef kDensify{.name = "DENSIFY"};

struct VariableName {
  std::string container;
  std::string name;

  friend auto operator<=>(const VariableName&, const VariableName&) = default;
};

// Its result stands for a variable. While it is written, that is state of an unsupported type.
inline constexpr OpDef kVariableHandle{.name = "VAR_HANDLE"};

// MediaPipe's transposed convolution, with Convolution. It works the result's shape out itself.
inline constexpr OpDef kTransposeWithBias{.name = "Convolution2DTransposeBias"};

// Replaces the first and the last of these. Nothing has checked the graph yet.
void ResolveStorageOperators(Graph& graph);

// Stores as float16, or sparsely, the weights that are smaller so.
void CompactWeights(Graph& graph, bool halves, bool sparse);

}  // namespace octavo::tflite
