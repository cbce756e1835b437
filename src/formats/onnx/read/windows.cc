#include "formats/onnx/read/windows.h"

#include <algorithm>
#include <vector>

#include "base/error.h"
#include "base/limits.h"
#include "formats/onnx/read/steps.h"

namespace octavo::onnx {

AutoPad WindowReader::auto_pad() const {
  // Some converters write an empty text for the default.
  if (node_.attributes().Text("auto_pad").empty()) return AutoPad::kListed;
  return static_cast<AutoPad>(
      node_.attributes().Choice("auto_pad", {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"}));
}

Pair WindowReader::PairOf(std::string_view name, int64_t least, int side, int sides) const {
  const int64_t axes = node_.RankOf(node_.Input(0)) - 2;
  const std::vector<int64_t> list =
      node_.attributes().Integers(name, std::vector(axes * sides, least));
  if (std::ssize(list) != axes * sides) {
    Fail("attribute {} has {} entries, but must have {}", Quoted(name), list.size(), axes * sides);
  }
  for (const int64_t entry : list) {
    if (entry < least || entry > kMaxElements)
      Fail("attribute {} holds {}, which is out of range", Quoted(name), entry);
  }
  if (part_ == Part::kDepth) return {list[side * axes], least};
  return {axes == 1 ? least : list[(side + 1) * axes - 2], list[(side + 1) * axes - 1]};
}

ops::Window WindowReader::Listed() const {
  return {ops::Padding::kExplicit, PairOf("strides", 1), PairOf("dilations", 1),
          PairOf("pads", 0, 0, 2), PairOf("pads", 0, 1, 2)};
}

void SharePadding(ops::Window& window, int axis, int64_t total, bool more_after) {
  total = std::max<int64_t>(total, 0);
  window.pad_before[axis] = more_after ? total / 2 : total - total / 2;
  window.pad_after[axis] = total - window.pad_before[axis];
}

bool IsPadded(const ops::Window& window) {
  return window.pad_before != Pair{} || window.pad_after != Pair{};
}

ops::Window WindowReader::Sliding(ValueId image, Pair taps, bool needs_amounts) const {
  ops::Window window = Listed();
  const AutoPad auto_pad = this->auto_pad();
  if (auto_pad == AutoPad::kValid || (auto_pad == AutoPad::kListed && !IsPadded(window))) {
    return {ops::Padding::kValid, window.stride, window.dilation};
  }
  if (auto_pad == AutoPad::kListed) return window;
  if (auto_pad == AutoPad::kSameUpper && !needs_amounts)
    return {ops::Padding::kSame, window.stride, window.dilation};
  for (const int axis : {0, 1}) {
    const Size& size = node_.Dimensions(image)[axis + 1];
    const Size last_start = (CeilDiv(size, window.stride[axis]) - 1) * window.stride[axis];
    const Size total = last_start + Size(taps[axis] - 1) * window.dilation[axis] + 1 - size;
    if (!total.is_fixed()) Refuse("this \"auto_pad\" with strides, on an image of open size");
    SharePadding(window, axis, total.number(), auto_pad == AutoPad::kSameUpper);
  }
  return window;
}

ValueId WithAxesMerged(GraphBuilder& graph, ValueId id) {
  return Reshaped(graph, id,
                  Join(graph, {ProductOf(graph, SizesOf(graph, id, {0, 1}), true),
                               SizesBetween(graph, id, 2)}));
}

ValueId WithAxesParted(GraphBuilder& graph, ValueId id, ValueId source) {
  return Reshaped(graph, id,
                  Join(graph, {SizesOf(graph, source, {0, 1}), SizesBetween(graph, id, 1)}));
}

}  // namespace octavo::onnx
