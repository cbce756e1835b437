#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "passes/rewriter.h"

namespace octavo::quantize {

// Replaces one node that moves values by the plainest operators: RESHAPE,
// SLICE, PAD and CONCATENATION. No byte changes. Each function returns false if it cannot, as when
// more than one size is open.
class Mover {
 public:
  struct Limits {
    size_t joined_operands = 2;
    int sliced_axes = 3;
    // Whether STRIDED_SLICE, on three axes, is as good as SLICE.
    bool has_strides = false;
  };

  Mover(Rewriter& graph, const Node& node, const Limits& limits)
      : graph_(graph), node_(node), limits_(limits) {}

  // Any node whose result has the bytes of its operand.
  bool Reshape();
  // SLICE and STRIDED_SLICE.
  bool Slice();
  // SPLIT, SPLIT_V and UNPACK.
  bool Split();
  // CONCATENATION and PACK.
  bool Join();
  // TILE and BROADCAST_TO.
  bool Repeat();
  // GATHER of evenly spaced constant positions.
  bool Gather();
  // RESIZE_NEAREST_NEIGHBOR by whole factors.
  bool Enlarge();
  // TRANSPOSE, without the axes of size 1 and with neighbours that stay together as one.
  bool Transpose(int most_axes);

 private:
  // Positions along one axis.
  struct Stretch {
    int64_t start = 0;
    int64_t step = 1;
    // Shape::kOpen for the whole of an open axis.
    int64_t count = Shape::kOpen;
  };

  Sizes SizesOf(ValueId id) const { return *graph_.facts().shape(id); }
  bool HasPlainSizes() const;
  bool Give(ValueId id, size_t result = 0);
  std::optional<std::vector<Stretch>> SlicedStretches() const;
  ValueId Take(ValueId id, const std::vector<Stretch>& stretches);
  ValueId TakeBox(ValueId id, const std::vector<Stretch>& stretches);
  ValueId TakeAlong(ValueId id, int axis, const Stretch& stretch);
  ValueId Joined(std::vector<ValueId> parts, int64_t axis);
  ValueId Repeated(ValueId id, int64_t axis, int64_t times);

  Rewriter& graph_;
  const Node& node_;
  Limits limits_;
};

}  // namespace octavo::quantize
