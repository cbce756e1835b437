#include "formats/tflite/legalize/legalize_padding.h"

#include <algorithm>
#include <array>
#include <limits>
#include <utility>

#include "base/error.h"
#include "ops/elementwise/arithmetic.h"
#include "ops/elementwise/binary.h"
#include "ops/elementwise/conversion.h"
#include "ops/kinds.h"
#include "ops/layers/pool.h"
#include "ops/movement/pad.h"
#include "ops/movement/repeat.h"
#include "ops/movement/slice.h"

namespace octavo::tflite {
namespace {

class PaddingSpeller {
 public:
  PaddingSpeller(Rewriter& graph, const Node& node)
      : graph_(graph), node_(node), changed_(node), window_(*FindWindow(changed_)) {
    const auto* pool = std::any_cast<ops::Pool>(&node.attributes);
    const Facts& facts = graph.facts();
    const ValueId weights = node.has_input(1) ? node.inputs[1] : kAbsent;
    // The window of a transposed convolution lies on its result.
    const ValueId image = node.op->has(Trait::kScatters) ? node.outputs[0] : node.inputs[0];
    if (facts.rank(node.outputs[0]) != 4 || facts.rank(image) != 4 ||
        (pool == nullptr && (facts.rank(weights) != 4 || !FixedValues(*facts.shape(weights))))) {
      Fail("its padding cannot be written, since its shapes are unknown");
    }
    for (const int axis : {0, 1}) {
      taps_[axis] =
          pool != nullptr ? pool->filter[axis] : (*facts.shape(weights))[axis + 1].number();
      sizes_.push_back((*facts.shape(image))[axis + 1]);
      Measure(axis);
    }
  }

  bool Run() {
    const bool padded = before_ != Pair{} || after_ != Pair{};
    window_ = {padded && same_ ? ops::Padding::kSame : ops::Padding::kValid, window_.stride,
               window_.dilation};
    if (!padded || same_) return graph_.Replace(node_, changed_);
    if (node_.op->has(Trait::kScatters)) return CropResult();
    if (node_.op == &ops::kAveragePool2D) return PoolEverywhere() || DivideByCoverage();
    if (node_.op == &ops::kL2Pool2D) Fail("a .tflite file cannot hold its padding");
    const bool lowest = node_.op == &ops::kMaxPool2D && !IsNeverNegative(node_.inputs[0]);
    changed_.inputs[0] = Padded(node_.inputs[0], lowest ? LowestValue() : kAbsent);
    return graph_.Replace(node_, changed_);
  }

 private:
  using Pair = std::array<int64_t, 2>;

  ops::WindowAxis Placed(ops::Window window, int axis, int64_t size) const {
    for (Pair* pair : {&window.stride, &window.dilation, &window.pad_before, &window.pad_after}) {
      *pair = {(*pair)[axis], (*pair)[axis]};
    }
    return PlaceWindow(window, {1, size, size, 1}, taps_[axis], taps_[axis]).rows;
  }

  // Finds the padding that windows reach, and whether SAME places them alike. Both repeat with the
  // stride as an open size grows.
  void Measure(int axis) {
    constexpr int64_t kLongestStride = 256;
    const ops::Window same{ops::Padding::kSame, window_.stride, window_.dilation};
    const int64_t stride = Placed(same, axis, 1).stride;
    const int64_t reach = (taps_[axis] - 1) * window_.dilation[axis] + 1;
    const bool fixed = sizes_[axis].is_fixed();
    if (!fixed && stride > kLongestStride) Fail("its stride of {} is too long", stride);
    for (int64_t step = 0; step < (fixed ? 1 : stride); ++step) {
      const int64_t size = fixed ? sizes_[axis].number() : reach + step;
      const ops::WindowAxis own = Placed(window_, axis, size);
      const ops::WindowAxis other = Placed(same, axis, size);
      same_ = same_ && own.output == other.output && own.pad_before == other.pad_before;
      before_[axis] = own.pad_before;
      after_[axis] = std::max(after_[axis], own.Source(own.output - 1, own.taps - 1) + 1 - size);
    }
    if (before_[axis] + after_[axis] > INT16_MAX) Fail("its padding is too wide");
  }

  ValueId PerAxis(int32_t outer, const Pair& pair) {
    return graph_.Indices(
        {outer, static_cast<int32_t>(pair[0]), static_cast<int32_t>(pair[1]), outer});
  }

  ValueId Padded(ValueId image, ValueId fill = kAbsent) {
    const std::array<int64_t, 8> sides = {0, 0, before_[0], after_[0], before_[1], after_[1], 0, 0};
    const ValueId amounts =
        graph_.Constant({4, 2}, std::vector<int32_t>(sides.begin(), sides.end()));
    return fill == kAbsent ? graph_.Emit(ops::kPad, NoAttributes{}, {image, amounts})
                           : graph_.Emit(ops::kPadV2, NoAttributes{}, {image, amounts, fill});
  }

  bool ReplaceWithCrop(ValueId image, const Pair& before, const Pair& after, const Pair& stride) {
    const ops::StridedSlice slice{.end_mask = 0b1001 | (after[0] == 0 ? 0b10 : 0) |
                                              (after[1] == 0 ? 0b100 : 0)};
    return graph_.Replace(node_.outputs[0],
                          graph_.Emit(ops::kStridedSlice, slice,
                                      {image, PerAxis(0, before),
                                       PerAxis(0, {-after[0], -after[1]}), PerAxis(1, stride)}));
  }

  // Then zeros are as good a padding for a maximum as any, and runtimes are faster with them.
  bool IsNeverNegative(ValueId id) const {
    const TensorType& type = graph_.type(id);
    if (type.dtype != DataType::kFloat32) {
      return type.quantization.zero_point() == IntegerBounds(type.dtype).lowest;
    }
    const Node* producer = graph_.Producer(id);
    const ops::Activation* clamp = producer != nullptr ? FusedActivation(*producer) : nullptr;
    return clamp != nullptr && ops::RealBounds(*clamp).lowest >= 0;
  }

  ValueId LowestValue() {
    const TensorType type = graph_.type(node_.inputs[0]);
    const ValueId lowest = graph_.Constant({}, std::vector{std::numeric_limits<float>::lowest()});
    return type.dtype == DataType::kFloat32
               ? lowest
               : graph_.Emit(ops::kQuantize, NoAttributes{}, {lowest}, type);
  }

  bool CropResult() {
    const ValueId margins = PerAxis(0, {before_[0] + after_[0], before_[1] + after_[1]});
    changed_.inputs[3] = graph_.Emit(ops::kAdd, ops::Arithmetic{}, {node_.inputs[3], margins});
    return ReplaceWithCrop(graph_.Emit(changed_)[0], before_, after_, {1, 1});
  }

  // SAME leaves its padding out of an average too. With stride 1 it usually has all the windows.
  bool PoolEverywhere() {
    Pair skipped{};
    Pair dropped{};
    for (const int axis : {0, 1}) {
      skipped[axis] = (taps_[axis] - 1) / 2 - before_[axis];
      dropped[axis] = taps_[axis] / 2 - after_[axis];
      if (skipped[axis] < 0 || dropped[axis] < 0) return false;
    }
    const Pair stride = std::exchange(window_, {ops::Padding::kSame}).stride;
    return ReplaceWithCrop(graph_.Emit(changed_)[0], skipped, dropped, stride);
  }

  // Averages with zeros, and divides by the share of each window that lies on the image.
  bool DivideByCoverage() {
    ops::Pool pool = changed_.get<ops::Pool>();
    const ops::Arithmetic clamp{std::exchange(pool.activation, ops::Activation::kNone)};
    const ValueId shape = graph_.Computed({{1}, sizes_[0], sizes_[1], {1}});
    const ValueId one = graph_.Constant({}, std::vector{1.0F});
    std::vector<ValueId> pooled = {
        graph_.Reals(node_.inputs[0]),
        graph_.Emit(ops::kFill, NoAttributes{}, {shape, one}, graph_.type(one))};
    for (ValueId& id : pooled) id = graph_.Emit(ops::kAveragePool2D, pool, {Padded(id)});
    return graph_.ReplaceWithReals(node_.outputs[0], graph_.Emit(ops::kDiv, clamp, pooled));
  }

  Rewriter& graph_;
  const Node& node_;
  Node changed_;
  ops::Window& window_;
  Sizes sizes_;
  Pair taps_{};
  Pair before_{};
  Pair after_{};
  bool same_ = true;
};

}  // namespace

bool HasExplicitPadding(const Node& node) {
  const ops::Window* window = FindWindow(node);
  return window != nullptr && window->padding == ops::Padding::kExplicit;
}

bool SpellOutPadding(Rewriter& graph, const Node& node) {
  return PaddingSpeller(graph, node).Run();
}

}  // namespace octavo::tflite
