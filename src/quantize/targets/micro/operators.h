#pragma once

#include <cstddef>
#include <optional>
#include <string_view>

#include "ops/type_set.h"
#include "quantize/targets/support.h"

// What tflite-micro's reference kernels take.
namespace octavo::quantize::micro {

inline constexpr size_t kMostJoined = 10;

struct Kernel {
  std::string_view name;
  // Of MicroMutableOpResolver.
  std::string_view method;
  TypeSet types;
  int most_axes = Shape::kMaxRank;
  // What it keeps in the arena for each node, with 64-bit pointers, whatever the sizes.
  int state_bytes = 64;
};

// Null if there is none.
const Kernel* FindKernel(std::string_view name);

bool TakesInt4(const Node& node, DataType activations, bool per_channel);

// Whether the kernel gives the format's reference bytes in this type, given suitable scales.
bool RoundsAlike(const Node& node, DataType type);

// Why the node, as a file has it, would not load or would give other results than Octavo's.
std::optional<Objection> Object(const Graph& graph, const Node& node);

}  // namespace octavo::quantize::micro
