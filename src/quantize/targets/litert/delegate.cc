#include "quantize/targets/litert/delegate.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <string_view>

#include "base/format.h"
#include "ops/elementwise/arithmetic.h"
#include "ops/elementwise/conversion.h"
#include "ops/elementwise/rectifier.h"
#include "ops/evaluate.h"
#include "ops/kinds.h"
#include "ops/layers/batch_matmul.h"
#include "ops/layers/fully_connected.h"
#include "ops/layers/pool.h"
#include "ops/movement/concatenation.h"
#include "ops/movement/pad.h"
#include "ops/movement/reshape.h"
#include "ops/movement/slice.h"
#include "ops/movement/split.h"
#include "ops/movement/transpose.h"
#include "ops/reduction/softmax.h"
#include "passes/fuse.h"
#include "quantize/targets/support.h"

namespace octavo::quantize::litert {
namespace {

constexpr auto kInEightBits = std::to_array<std::string_view>({"ADD",
                                                               "CONCATENATION",
                                                               "CONV_2D",
                                                               "DEPTHWISE_CONV_2D",
                                                               "DEPTH_TO_SPACE",
                                                               "DEQUANTIZE",
                                                               "FULLY_CONNECTED",
                                                               "LEAKY_RELU",
                                                               "LOGISTIC",
                                                               "MAX_POOL_2D",
                                                               "MEAN",
                                                               "MUL",
                                                               "PAD",
                                                               "QUANTIZE",
                                                               "REDUCE_MAX",
                                                               "REDUCE_MIN",
                                                               "RESHAPE",
                                                               "RESIZE_BILINEAR",
                                                               "SLICE",
                                                               "SPACE_TO_DEPTH",
                                                               "SPLIT",
                                                               "STRIDED_SLICE",
                                                               "SUB",
                                                               "SUM",
                                                               "TANH",
                                                               "TRANSPOSE",
                                                               "TRANSPOSE_CONV"});
constexpr auto kInSignedBytes = std::to_array<std::string_view>({"BATCH_MATMUL", "ELU"});
constexpr auto kOnlyInFloat =
    std::to_array<std::string_view>({"ABS",          "AVERAGE_POOL_2D",
                                     "CEIL",         "COS",
                                     "DIV",          "EXP",
                                     "FLOOR",        "GELU",
                                     "HARD_SWISH",   "LOG",
                                     "MAXIMUM",      "MINIMUM",
                                     "NEG",          "PRELU",
                                     "RELU",         "RELU6",
                                     "RELU_N1_TO_1", "ROUND",
                                     "RSQRT",        "SIN",
                                     "SOFTMAX",      "SQRT",
                                     "SQUARE",       "SQUARED_DIFFERENCE"});

class Screen : NodeCheck {
 public:
  using NodeCheck::NodeCheck;

  std::string Run() const {
    if (!DelegateHas(*node_.op, type_.dtype)) {
      return DelegateHas(*node_.op, DataType::kFloat32)
                 ? Format("XNNPACK does not have it in {}", ToString(type_.dtype))
                 : "XNNPACK has no such operator";
    }
    if (HighestRank(graph_, node_) > kMostAxes)
      return Format("XNNPACK takes up to {} axes", kMostAxes);
    for (size_t slot = 0; slot < node_.inputs.size(); ++slot) {
      const bool is_parameter = IsPlanningSlot(node_, slot) ||
                                (slot == 1 && node_.op == &ops::kPrelu) ||
                                (slot == kWeightsSlot && IsImageOperator(node_));
      if (is_parameter && node_.has_input(slot) && !Operand(slot).is_constant())
        return "XNNPACK needs its sizes and weights to be constants";
    }
    if (type_.dtype != DataType::kFloat32 && !IsScaled(type_))
      return "XNNPACK takes no plain integers";
    if (IsScaled(type_) && !ScalesFit()) return "its scales are too far apart for XNNPACK";
    return FormFits() ? "" : "XNNPACK does not have this form of it";
  }

 private:
  bool ScalesFit() const {
    if (!IsScaled(Result())) return true;
    const auto scale = [&](size_t slot) {
      return IsScaled(Operand(slot).type) ? Operand(slot).type.quantization.scale() : 0;
    };
    const auto within = [&](float step, float lowest, float highest) {
      const float ratio = step / Result().quantization.scale();
      return ratio >= lowest && ratio < highest;
    };
    const OpDef* op = node_.op;
    if (op == &ops::kAdd || op == &ops::kSub)
      return within(scale(0), 0x1p-10F, 256) && within(scale(1), 0x1p-10F, 256);
    if (op == &ops::kMul) return within(scale(0) * scale(1), 0x1p-16F, 256);
    if (op == &ops::kLeakyRelu) {
      return within(scale(0), 0x1p-8F, 128) &&
             within(scale(0) * std::abs(node_.get<ops::LeakyRelu>().alpha), 0x1p-8F, 128);
    }
    return op != &ops::kQuantize || within(scale(0), 0x1p-8F, 128);
  }

  bool AllAre(size_t slot, int32_t wanted) const {
    const Value& list = Operand(slot);
    return list.is_constant() && list.type.dtype == DataType::kInt32 &&
           std::ranges::all_of(list.values<int32_t>(),
                               [&](int32_t entry) { return entry == wanted; });
  }

  bool WindowFits(std::array<int64_t, 2> taps) const {
    const ops::Window& window = *FindWindow(node_);
    return window.stride[0] <= taps[0] && window.stride[1] <= taps[1];
  }

  bool ProductFits() const {
    const TensorType& weights = Operand(kWeightsSlot).type;
    if (node_.op == &ops::kBatchMatMul)
      return !IsScaled(type_) || weights.quantization.zero_point() == 0;
    if (node_.op->has(Trait::kScatters) && FindWindow(node_)->padding == ops::Padding::kSame &&
        weights.shape.rank() == 4 && !WindowFits({weights.shape[1], weights.shape[2]})) {
      return false;
    }
    return !weights.quantization.four_bit ||
           (node_.op == &ops::kFullyConnected && weights.shape.rank() == 2 &&
            weights.shape[1] % 2 == 0);
  }

  bool FormFits() const {
    const OpDef* op = node_.op;
    if (SumsProducts(node_)) return ProductFits();
    if (const auto* pool = std::any_cast<ops::Pool>(&node_.attributes))
      return WindowFits(pool->filter);
    if (const auto* blocks = std::any_cast<ops::Blocks>(&node_.attributes)) return blocks->size > 1;
    if (op == &ops::kTranspose) return !Operand(0).open_rank;
    if (op == &ops::kSoftmax) return node_.get<ops::Softmax>().beta == 1;
    if (op == &ops::kLeakyRelu) return std::isnormal(node_.get<ops::LeakyRelu>().alpha);
    if (op == &ops::kSplit) return node_.outputs.size() >= 2 && node_.outputs.size() <= 4;
    if (op == &ops::kPad) return Operand(1).type.dtype == DataType::kInt32;
    if (op == &ops::kQuantize)
      return kEightBit.contains(Result().dtype) &&
             (!IsScaled(type_) || type_.dtype == Result().dtype);
    if (op == &ops::kReshape) {
      if (node_.has_input(1) && Operand(1).type.shape == Shape{0}) return false;
      const bool flattens = node_.has_input(1)
                                ? AllAre(1, -1)
                                : node_.get<ops::Reshape>().sizes == std::vector<int64_t>{-1};
      return !flattens || Result().shape.rank() != 1;
    }
    if (op == &ops::kConcatenation) {
      const auto alike = [&](ValueId id) {
        return id != kAbsent && graph_.values[id].type.quantization == type_.quantization;
      };
      return node_.inputs.size() >= 2 && node_.inputs.size() <= kMostJoined &&
             std::ranges::all_of(node_.inputs, alike);
    }
    if (op == &ops::kStridedSlice) {
      const auto& slice = node_.get<ops::StridedSlice>();
      return (slice.ellipsis_mask | slice.new_axis_mask | slice.shrink_axis_mask) == 0 &&
             AllAre(3, 1) && Operand(1).type.shape == Shape{Operand(0).type.shape.rank()};
    }
    return true;
  }
};

}  // namespace

bool DelegateHas(const OpDef& op, DataType type) {
  const auto in = [&](const auto& names) { return std::ranges::count(names, op.name) > 0; };
  if (type == DataType::kFloat32) return in(kInEightBits) || in(kInSignedBytes) || in(kOnlyInFloat);
  return kEightBit.contains(type) &&
         (in(kInEightBits) || (type == DataType::kInt8 && in(kInSignedBytes)));
}

std::string WhyNotDelegated(const Graph& graph, const Node& node) {
  return Screen(graph, node).Run();
}

}  // namespace octavo::quantize::litert
