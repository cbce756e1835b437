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

// Along the depth, and in each plane.
struct VolumeConvolution {
  int64_t stride = 1;
  int64_t dilation = 1;
  ops::Convolution plane;
};

// Operands: volume [N, D, H, W, C]; weights [KD, KH, KW, C, O]; optional bias.
inline constexpr OpDef kVolumeConvolution{.name = "CONV_3D"};

// Replaces all of these but the handle. Nothing has checked the graph yet.
void ResolveStorageOperators(Graph& graph);

// Stores as float16, or sparsely, the weights that are smaller so.
void CompactWeights(Graph& graph, bool halves, bool sparse);

}  // namespace octavo::tflite
