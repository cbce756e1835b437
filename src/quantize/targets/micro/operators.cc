#include "quantize/targets/micro/operators.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "base/format.h"
#include "ops/elementwise/binary.h"
#include "ops/elementwise/conversion.h"
#include "ops/elementwise/curve.h"
#include "ops/elementwise/rectifier.h"
#include "ops/evaluate.h"
#include "ops/kinds.h"
#include "ops/layers/detection.h"
#include "ops/layers/fully_connected.h"
#include "ops/movement/concatenation.h"
#include "ops/movement/gather.h"
#include "ops/movement/pad.h"
#include "ops/movement/shape.h"
#include "ops/movement/slice.h"
#include "ops/movement/space_batch.h"
#include "ops/recurrent/lstm.h"
#include "ops/recurrent/svdf.h"
#include "ops/reduction/softmax.h"
#include "ops/unsupported.h"
#include "passes/fuse.h"
#include "quantize/targets/micro/multipliers.h"

namespace octavo::quantize::micro {
namespace {

constexpr TypeSet kFloat = DataType::kFloat32;
constexpr TypeSet kBytes = DataType::kInt8;
constexpr TypeSet kUnsigned = DataType::kUint8;
constexpr TypeSet kShorts = DataType::kInt16;
constexpr TypeSet kInts = DataType::kInt32;
constexpr TypeSet kLongs = DataType::kInt64;
constexpr TypeSet kBools = DataType::kBool;
constexpr TypeSet kUsual = kFloat | kBytes | kShorts;
constexpr int kAnyRank = Shape::kMaxRank;

constexpr auto kKernels = std::to_array<Kernel>({
    {"ABS", "AddAbs", kUsual},
    {"ADD", "AddAdd", kUsual | kInts, kAnyRank, 96},
    {"ADD_N", "AddAddN", kFloat | kBytes},
    {"ARG_MAX", "AddArgMax", kFloat | kBytes},
    {"ARG_MIN", "AddArgMin", kFloat | kBytes},
    {"ASSIGN_VARIABLE", "AddAssignVariable", kAnyType},
    {"AVERAGE_POOL_2D", "AddAveragePool2D", kUsual, kAnyRank, 96},
    {"BATCH_MATMUL", "AddBatchMatMul", kUsual, 5, 176},
    {"BATCH_TO_SPACE_ND", "AddBatchToSpaceNd", kFloat | kBytes, 4},
    {"BROADCAST_ARGS", "AddBroadcastArgs", kInts | kLongs},
    {"BROADCAST_TO", "AddBroadcastTo", kAnyType, 5},
    {"CALL_ONCE", "AddCallOnce", kAnyType},
    {"CAST", "AddCast", kUsual | kInts | kBools},
    {"CEIL", "AddCeil", kFloat},
    {"CIRCULAR_BUFFER", "AddCircularBuffer", kBytes},
    {"CONCATENATION", "AddConcatenation", kUsual | kInts | kLongs | kBools, 6, 128},
    {"CONV_2D", "AddConv2D", kUsual, kAnyRank, 176},
    {"COS", "AddCos", kFloat},
    {"CUMSUM", "AddCumSum", kFloat | kBytes},
    {"DEPTHWISE_CONV_2D", "AddDepthwiseConv2D", kUsual, kAnyRank, 176},
    {"DEPTH_TO_SPACE", "AddDepthToSpace", kFloat | kBytes},
    {"DEQUANTIZE", "AddDequantize", kBytes | kShorts | kUnsigned},
    {"DIV", "AddDiv", kFloat | kBytes | kInts},
    {"DYNAMIC_UPDATE_SLICE", "AddDynamicUpdateSlice", kAnyType},
    {"ELU", "AddElu", kFloat | kBytes, kAnyRank, 288},
    {"EMBEDDING_LOOKUP", "AddEmbeddingLookup", kFloat | kBytes},
    {"EQUAL", "AddEqual", kFloat | kBytes | kInts | kLongs | kBools},
    {"EXP", "AddExp", kFloat},
    {"EXPAND_DIMS", "AddExpandDims", kUsual},
    {"FILL", "AddFill", kFloat | kBytes | kInts},
    {"FLOOR", "AddFloor", kFloat},
    {"FLOOR_DIV", "AddFloorDiv", kFloat},
    {"FLOOR_MOD", "AddFloorMod", kFloat},
    {"FULLY_CONNECTED", "AddFullyConnected", kUsual, kAnyRank, 176},
    {"GATHER", "AddGather", kFloat | kBytes},
    {"GATHER_ND", "AddGatherNd", kFloat | kBytes},
    {"GREATER", "AddGreater", kFloat | kBytes | kInts | kLongs},
    {"GREATER_EQUAL", "AddGreaterEqual", kFloat | kBytes | kInts | kLongs},
    {"HARD_SWISH", "AddHardSwish", kFloat | kBytes},
    {"IF", "AddIf", kAnyType},
    {"L2_NORMALIZATION", "AddL2Normalization", kFloat | kBytes, 4},
    {"L2_POOL_2D", "AddL2Pool2D", kFloat, kAnyRank, 96},
    {"LEAKY_RELU", "AddLeakyRelu", kUsual},
    {"LESS", "AddLess", kFloat | kBytes | kInts | kLongs},
    {"LESS_EQUAL", "AddLessEqual", kFloat | kBytes | kInts | kLongs},
    {"LOG", "AddLog", kFloat},
    {"LOGICAL_AND", "AddLogicalAnd", kBools},
    {"LOGICAL_NOT", "AddLogicalNot", kBools},
    {"LOGICAL_OR", "AddLogicalOr", kBools},
    {"LOGISTIC", "AddLogistic", kUsual},
    {"LOG_SOFTMAX", "AddLogSoftmax", kFloat | kBytes},
    {"MAXIMUM", "AddMaximum", kUsual | kInts | kLongs},
    {"MAX_POOL_2D", "AddMaxPool2D", kUsual, kAnyRank, 96},
    {"MEAN", "AddMean", kUsual, kAnyRank, 96},
    {"MINIMUM", "AddMinimum", kUsual | kInts | kLongs},
    {"MIRROR_PAD", "AddMirrorPad", kFloat | kBytes},
    {"MUL", "AddMul", kUsual | kInts, kAnyRank, 80},
    {"NEG", "AddNeg", kFloat},
    {"NOT_EQUAL", "AddNotEqual", kFloat | kBytes | kInts | kLongs | kBools},
    {"PACK", "AddPack", kUsual | kInts | kLongs},
    {"PAD", "AddPad", kUsual | kInts, 5, 96},
    {"PADV2", "AddPadV2", kUsual | kInts, 5, 96},
    {"PRELU", "AddPrelu", kFloat | kBytes},
    {"QUANTIZE", "AddQuantize", kUsual | kUnsigned | kInts},
    {"READ_VARIABLE", "AddReadVariable", kAnyType},
    {"REDUCE_ALL", "AddReduceAll", kBools, kAnyRank, 96},
    {"REDUCE_MAX", "AddReduceMax", kFloat | kBytes, kAnyRank, 96},
    {"REDUCE_MIN", "AddReduceMin", kFloat | kBytes, kAnyRank, 96},
    {"RELU", "AddRelu", kUsual},
    {"RELU6", "AddRelu6", kUsual},
    {"RESHAPE", "AddReshape", kAnyType},
    {"RESIZE_BILINEAR", "AddResizeBilinear", kFloat | kBytes},
    {"RESIZE_NEAREST_NEIGHBOR", "AddResizeNearestNeighbor", kUsual},
    {"REVERSE_V2", "AddReverseV2", kAnyType},
    {"ROUND", "AddRound", kFloat},
    {"RSQRT", "AddRsqrt", kUsual},
    {"SELECT_V2", "AddSelectV2", kUsual},
    {"SHAPE", "AddShape", kAnyType},
    {"SIN", "AddSin", kFloat},
    {"SLICE", "AddSlice", kUsual | kInts | kBools, 5},
    {"SOFTMAX", "AddSoftmax", kUsual, kAnyRank, 112},
    {"SPACE_TO_BATCH_ND", "AddSpaceToBatchNd", kFloat | kBytes, 4},
    {"SPACE_TO_DEPTH", "AddSpaceToDepth", kFloat | kBytes},
    {"SPLIT", "AddSplit", kUsual | kInts},
    {"SPLIT_V", "AddSplitV", kUsual | kInts},
    {"SQRT", "AddSqrt", kFloat},
    {"SQUARE", "AddSquare", kFloat},
    {"SQUARED_DIFFERENCE", "AddSquaredDifference", kFloat | kBytes | kInts, kAnyRank, 128},
    {"SQUEEZE", "AddSqueeze", kAnyType},
    {"STRIDED_SLICE", "AddStridedSlice", kUsual | kInts | kBools, 4, 144},
    {"SUB", "AddSub", kUsual, kAnyRank, 96},
    {"SUM", "AddSum", kUsual, kAnyRank, 96},
    {"SVDF", "AddSvdf", kFloat | kBytes, kAnyRank, 96},
    {"TANH", "AddTanh", kUsual},
    {"TFLite_Detection_PostProcess", "AddDetectionPostprocess", kFloat, kAnyRank, 256},
    {"TRANSPOSE", "AddTranspose", kUsual, 5},
    {"TRANSPOSE_CONV", "AddTransposeConv", kUsual, kAnyRank, 176},
    {"UNIDIRECTIONAL_SEQUENCE_LSTM", "AddUnidirectionalSequenceLSTM", kFloat | kBytes, kAnyRank,
     1600},
    {"UNPACK", "AddUnpack", kUsual | kInts},
    {"VAR_HANDLE", "AddVarHandle", kAnyType},
    {"WHILE", "AddWhile", kAnyType},
    {"ZEROS_LIKE", "AddZerosLike", kFloat | kInts | kLongs},
});

class Checker : NodeCheck {
 public:
  using NodeCheck::NodeCheck;

  // Empty if the kernel takes the node.
  std::string Refusal(const Kernel& kernel) const {
    if (!kernel.types.contains(type_.dtype))
      return Format("tflite-micro has it only in {}", ToString(kernel.types));
    const bool is_prelu = node_.op == &ops::kPrelu && type_.dtype == DataType::kFloat32;
    if (const int most = is_prelu ? 4 : kernel.most_axes; HighestRank(graph_, node_) > most)
      return Format("tflite-micro takes up to {} axes", most);
    for (size_t slot = 0; slot < node_.inputs.size(); ++slot) {
      if (IsPlanningSlot(node_, slot) && node_.has_input(slot) && !Operand(slot).is_constant() &&
          node_.op != &ops::kBroadcastArgs && node_.op != &ops::kSlice && !IsReshaping(node_)) {
        return "tflite-micro needs its sizes and axes to be constants";
      }
    }
    for (const ValueId id : node_.outputs) {
      if (std::ranges::count(graph_.values[id].DefaultShape(), 0) > 0)
        return "tflite-micro has no empty tensors";
    }
    if (SumsProducts(node_)) return WeightsRefusal();
    if (node_.op == &ops::kSvdf && (Operand(1).type.dtype != type_.dtype || !node_.has_input(3)))
      return "tflite-micro needs a bias, and weights of the data's type";
    if (node_.op == &ops::kSvdf && IsScaled(type_) &&
        !(std::abs(ScaleOf(3) - ScaleOf(2) * ScaleOf(4)) < 1e-5F))
      return "tflite-micro needs the bias at the scale of its sums";
    if (HasWideIndices()) return "tflite-micro has only int32 positions and sizes";
    if (node_.op == &ops::kConcatenation && node_.inputs.size() > kMostJoined)
      return Format("tflite-micro joins up to {} tensors", kMostJoined);
    if (node_.op == &ops::kStridedSlice && !IsPlainSlice())
      return "tflite-micro needs one begin, end and stride for each axis";
    if (node_.op == &ops::kQuantize && !Converts())
      return Format("tflite-micro does not convert {} to {}", ToString(type_.dtype),
                    ToString(Result().dtype));
    if (node_.op == &ops::kCast && !kernel.types.contains(Result().dtype))
      return Format("tflite-micro casts only to {}", ToString(kernel.types));
    if (node_.op == &ops::kUnidirectionalSequenceLstm && !IsPlainLstm())
      return "tflite-micro's has all four gates, and no peephole, projection or layer norm";
    if (node_.op == &ops::kUnidirectionalSequenceLstm) {
      for (const TensorType& step : node_.get<ops::Lstm>().intermediates) {
        if (std::ranges::count(step.shape, 0) == 0)
          return "tflite-micro needs its intermediate tensors to be empty";
      }
    }
    return {};
  }

  // Empty if the results are Octavo's.
  std::string Difference() const {
    if (node_.op == &ops::kEmbeddingLookup && Operand(1).type.quantization.per_channel())
      return "tflite-micro uses one scale for all rows";
    if (node_.op == &ops::kDetectionPostProcess) return "tflite-micro may keep other boxes";
    if (node_.op == &ops::kUnidirectionalSequenceLstm) {
      return node_.get<ops::Lstm>().tanh && Operand(2).type.dtype == DataType::kFloat32
                 ? ""
                 : "tflite-micro has arithmetic of its own for it";
    }
    if (node_.op == &ops::kSpaceToBatchNd && Pads(2))
      return "tflite-micro pads with an undefined value";
    if (!IsScaled(type_)) return {};
    if (node_.op == &ops::kRelu6 && type_.quantization != Result().quantization)
      return "tflite-micro ignores the result's scale";
    if (!RoundsAlike(node_, type_.dtype)) return "tflite-micro has arithmetic of its own for it";
    if (!MultipliersAgree(graph_, node_))
      return "at these scales, tflite-micro rounds some values one step away";
    return {};
  }

 private:
  float ScaleOf(size_t slot) const {
    return Operand(slot).type.quantization.empty() ? 0 : Operand(slot).type.quantization.scale();
  }

  bool Pads(size_t slot) const {
    const Value& margins = Operand(slot);
    return margins.data && std::ranges::any_of(margins.data->span(),
                                               [](std::byte byte) { return byte != std::byte{}; });
  }

  std::string WeightsRefusal() const {
    const TensorType& weights = Operand(kWeightsSlot).type;
    if (type_.dtype == DataType::kFloat32 && weights.dtype != type_.dtype)
      return "tflite-micro has no float layers with integer weights";
    if (node_.op->scales != ScaleRule::kWeighted)
      return weights.dtype == type_.dtype ? "" : "tflite-micro needs operands of one type";
    if (weights.quantization.four_bit &&
        !TakesInt4(node_, type_.dtype, weights.quantization.per_channel())) {
      return TakesInt4(node_, type_.dtype, false)
                 ? "tflite-micro needs one scale for its int4 weights"
                 : "tflite-micro takes no int4 weights here";
    }
    return {};
  }

  bool HasWideIndices() const {
    if (node_.op->has(Trait::kRanks) || node_.op == &ops::kShape)
      return Result().dtype != DataType::kInt32;
    const bool reads_int32 = node_.op == &ops::kGather || node_.op == &ops::kGatherNd ||
                             node_.op == &ops::kPad || node_.op == &ops::kPadV2;
    return reads_int32 && Operand(1).type.dtype != DataType::kInt32;
  }

  bool IsPlainSlice() const {
    const auto& slice = node_.get<ops::StridedSlice>();
    return slice.ellipsis_mask == 0 && slice.new_axis_mask == 0 && !slice.relative_end &&
           Operand(1).type.shape == Shape{Operand(0).type.shape.rank()};
  }

  bool Converts() const {
    const DataType to = Result().dtype;
    if (type_.dtype == DataType::kUint8) return to == DataType::kInt8;
    return to != DataType::kUint8 || type_.dtype == DataType::kInt8;
  }

  // These are the slots of the input gate's weights, the peepholes, the projection and the norms.
  bool IsPlainLstm() const {
    return node_.has_input(1) &&
           std::ranges::none_of(std::array<size_t, 9>{9, 10, 11, 16, 17, 20, 21, 22, 23},
                                [&](size_t slot) { return node_.has_input(slot); });
  }
};

}  // namespace

const Kernel* FindKernel(std::string_view name) {
  const auto* found = std::ranges::find(kKernels, name, &Kernel::name);
  return found == kKernels.end() ? nullptr : found;
}

bool TakesInt4(const Node& node, DataType activations, bool per_channel) {
  return activations == DataType::kInt8 && IsLayer(node) &&
         !(per_channel && node.op == &ops::kFullyConnected);
}

bool RoundsAlike(const Node& node, DataType type) {
  if (node.op == &ops::kLeakyRelu) return node.get<ops::LeakyRelu>().alpha >= 0;
  return node.op != &ops::kDiv &&
         !(type == DataType::kInt16 && (node.op == &ops::kSoftmax || node.op == &ops::kRsqrt));
}

std::optional<Objection> Object(const Graph& graph, const Node& node) {
  using Kind = TargetFinding::Kind;
  const Kernel* kernel = FindKernel(NameInFile(node));
  if (kernel == nullptr) return Objection{Kind::kRefused, "tflite-micro has no such operator"};
  if (node.op == &ops::kUnsupported || node.op == &ops::kUnreachable) return std::nullopt;
  const Checker checker(graph, node);
  if (std::string reason = checker.Refusal(*kernel); !reason.empty())
    return Objection{Kind::kRefused, std::move(reason)};
  if (std::string reason = checker.Difference(); !reason.empty())
    return Objection{Kind::kInexact, std::move(reason)};
  return std::nullopt;
}

}  // namespace octavo::quantize::micro
