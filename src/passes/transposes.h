#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "passes/rewriter.h"

// What the layout passes have in common.
namespace octavo {

// For each axis of a transposed tensor, the axis of its source.
using AxisOrder = std::vector<int32_t>;

AxisOrder Inverse(const AxisOrder& order);

template <class T>
std::vector<T> Reordered(const std::vector<T>& items, const AxisOrder& order) {
  std::vector<T> reordered;
  reordered.reserve(order.size());
  for (const int32_t axis : order) reordered.push_back(items[axis]);
  return reordered;
}

// A tensor as a transpose of another.
struct Turned {
  ValueId source = kAbsent;
  AxisOrder order;
};

// Nothing unless the node is a sound TRANSPOSE.
std::optional<Turned> AsTurned(const Rewriter& graph, const Node* node);

// Whether no element moves, since only axes of size 1 change places.
bool KeepsBytes(const Rewriter& graph, const Turned& turned);

// The transpose of a value of that rank, straight from the source of any that it is already.
Turned Composed(const Rewriter& graph, ValueId id, const AxisOrder& order);
ValueId Transposed(Rewriter& graph, ValueId id, const AxisOrder& order);

// When axes that a reshape merges are neighbours in the source, but out of order, a GATHER can
// stand in for the transpose.
enum class Shuffling {
  kNever,
  kChannels,  // Only where they are merged into an axis other than the last.
  kAlways,
};

// Reshapes the source of a transposed operand and transposes the result, if that can be done.
bool ReshapeBeforeTransposing(Rewriter& graph, const Node& node, Shuffling shuffling);

// For a transpose of a reshape that only merges the axes of another transpose, as after a pixel
// shuffle: makes the two transposes one.
bool TransposeBeforeMerging(Rewriter& graph, const Node& node);

}  // namespace octavo
