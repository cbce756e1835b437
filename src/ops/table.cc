#include "ops/table.h"

#include <array>

#include "ops/arithmetic.h"
#include "ops/batch_matmul.h"
#include "ops/binary.h"
#include "ops/concatenation.h"
#include "ops/conversion.h"
#include "ops/convolution.h"
#include "ops/curve.h"
#include "ops/detection.h"
#include "ops/fake_quant.h"
#include "ops/fully_connected.h"
#include "ops/gather.h"
#include "ops/logic.h"
#include "ops/lstm.h"
#include "ops/normalization.h"
#include "ops/pad.h"
#include "ops/pool.h"
#include "ops/range_arithmetic.h"
#include "ops/range_conversion.h"
#include "ops/range_selection.h"
#include "ops/ranking.h"
#include "ops/rectifier.h"
#include "ops/reduction.h"
#include "ops/repeat.h"
#include "ops/reshape.h"
#include "ops/resize.h"
#include "ops/shape.h"
#include "ops/slice.h"
#include "ops/softmax.h"
#include "ops/space_batch.h"
#include "ops/split.h"
#include "ops/transpose.h"
#include "ops/transposed_convolution.h"
#include "ops/unary.h"

namespace octavo::ops {

std::span<const OpDef* const> AllOperators() {
  // In the order of the headers above.
  static constexpr auto kTable = std::to_array<const OpDef*>({
      &kAdd,
      &kSub,
      &kMul,
      &kBatchMatMul,
      &kSquaredDifference,
      &kMaximum,
      &kMinimum,
      &kPow,
      &kFloorDiv,
      &kFloorMod,
      &kAtan2,
      &kDiv,
      &kAddN,
      &kConcatenation,
      &kPack,
      &kQuantize,
      &kDequantize,
      &kCast,
      &kFakeQuant,
      &kConv2D,
      &kDepthwiseConv2D,
      &kLogistic,
      &kTanh,
      &kElu,
      &kExp,
      &kLog,
      &kSqrt,
      &kRsqrt,
      &kGelu,
      &kDetectionPostProcess,
      &kFullyConnected,
      &kGather,
      &kGatherNd,
      &kEmbeddingLookup,
      &kOneHot,
      &kEqual,
      &kNotEqual,
      &kLess,
      &kLessEqual,
      &kGreater,
      &kGreaterEqual,
      &kLogicalAnd,
      &kLogicalOr,
      &kLogicalNot,
      &kSelect,
      &kSelectV2,
      &kUnidirectionalSequenceLstm,
      &kL2Normalization,
      &kLocalResponseNormalization,
      &kPad,
      &kPadV2,
      &kMirrorPad,
      &kAveragePool2D,
      &kMaxPool2D,
      &kL2Pool2D,
      &kArgMax,
      &kArgMin,
      &kTopK,
      &kRelu,
      &kRelu6,
      &kReluN1To1,
      &kRelu0To1,
      &kLeakyRelu,
      &kPrelu,
      &kAbs,
      &kHardSwish,
      &kMean,
      &kSum,
      &kReduceProd,
      &kReduceMax,
      &kReduceMin,
      &kReduceAny,
      &kReduceAll,
      &kCumsum,
      &kTile,
      &kBroadcastTo,
      &kFill,
      &kZerosLike,
      &kReshape,
      &kSqueeze,
      &kExpandDims,
      &kResizeNearest,
      &kResizeBilinear,
      &kShape,
      &kRank,
      &kBroadcastArgs,
      &kRange,
      &kSlice,
      &kStridedSlice,
      &kReverseV2,
      &kSoftmax,
      &kLogSoftmax,
      &kSpaceToBatchNd,
      &kBatchToSpaceNd,
      &kSplit,
      &kSplitV,
      &kUnpack,
      &kTranspose,
      &kSpaceToDepth,
      &kDepthToSpace,
      &kTransposeConv,
      &kNeg,
      &kSign,
      &kSquare,
      &kSin,
      &kCos,
      &kFloor,
      &kCeil,
      &kRound,
  });
  return kTable;
}

std::span<const OpDef* const> RangeOperators() {
  static constexpr auto kTable = std::to_array<const OpDef*>({
      &kQuantizeV2,
      &kDequantizeRange,
      &kRequantize,
      &kRequantizationRange,
      &kQuantizeDownAndShrinkRange,
      &kQuantizedConv2D,
      &kQuantizedMatMul,
      &kQuantizedMul,
      &kQuantizedAdd,
      &kQuantizedBiasAdd,
      &kQuantizedRelu,
      &kQuantizedRelu6,
      &kQuantizedMaxPool,
      &kQuantizedAvgPool,
      &kQuantizedReshape,
      &kQuantizedConcat,
      &kFakeQuantWithMinMaxArgs,
      &kFakeQuantWithMinMaxVars,
      &kFakeQuantWithMinMaxVarsPerChannel,
      &kFakeQuantWithMinMaxArgsGradient,
      &kFakeQuantWithMinMaxVarsGradient,
      &kFakeQuantWithMinMaxVarsPerChannelGradient,
  });
  return kTable;
}

}  // namespace octavo::ops
