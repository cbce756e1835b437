#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "formats/onnx/read/importer.h"
#include "ops/layers/window.h"

// The attributes that place a convolution's or a pool's window.
namespace octavo::onnx {

// {vertical, horizontal}. A sequence is an image of one row.
using Pair = std::array<int64_t, 2>;

enum class AutoPad : uint8_t { kListed, kValid, kSameUpper, kSameLower };

class WindowReader {
 public:
  // A volume is read as images of its last two axes, or as ones whose height is its depth.
  enum class Part : uint8_t { kPlane, kDepth };

  explicit WindowReader(const Importer& node, Part part = Part::kPlane)
      : node_(node), part_(part) {}

  AutoPad auto_pad() const;
  // Side `side` of an attribute with `sides` entries for each spatial axis, none below `least`.
  Pair PairOf(std::string_view name, int64_t least, int side = 0, int sides = 1) const;
  ops::Window Listed() const;
  // `image` is channels-last. With `needs_amounts` the padding is never kSame.
  ops::Window Sliding(ValueId image, Pair taps, bool needs_amounts = false) const;

 private:
  const Importer& node_;
  Part part_;
};

void SharePadding(ops::Window& window, int axis, int64_t total, bool more_after);
bool IsPadded(const ops::Window& window);

// The first two axes as one, and the reverse for a first axis like that of `source`.
ValueId WithAxesMerged(GraphBuilder& graph, ValueId id);
ValueId WithAxesParted(GraphBuilder& graph, ValueId id, ValueId source);

}  // namespace octavo::onnx
