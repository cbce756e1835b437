#include "ops/reduction/normalization.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <span>

#include "base/error.h"
#include "numerics/functions.h"
#include "numerics/repeatable.h"
#include "numerics/transcendental.h"
#include "ops/elementwise/elementwise.h"
#include "ops/reduction/rows.h"

namespace octavo::ops {
namespace {

float SumOfSquares(std::span<const float> values) {
  return static_cast<float>(std::inner_product(values.begin(), values.end(), values.begin(), 0.0));
}

void InferL2(const NoAttributes& /*attributes*/, Inference& types) {
  CheckRows(types, {.types = kFloatOrEightBit});
  const UnaryTypes found = InferUnary(types, kFloatOrEightBit);
  if (found.quantized()) {
    RequireFixedScale(found.output, 0x1p-7F, found.output.dtype == DataType::kUint8 ? 128 : 0);
  }
}

template <class T>
void NormalizeBytes(const Call& call) {
  const int32_t input_zero = call.Input(0).quantization().zero_point();
  const int32_t result_zero = call.Output().quantization().zero_point();
  ForEachRow<T, T>(call, [&](std::span<const T> row, std::span<T> results) {
    int64_t squares = 0;
    for (const T x : row) squares += (x - input_zero) * (x - input_zero);
    const Multiplier inverse = FixedInverseSqrt(squares);
    // The factor of 128 enters at different points, which round differently.
    std::ranges::transform(row, results.begin(), [&](T x) {
      return Saturate<T>(result_zero +
                         (std::is_signed_v<T>
                              ? Rescale(x - input_zero, {inverse.mantissa, inverse.exponent + 7})
                              : Rescale((x - input_zero) * 128, inverse)));
    });
  });
}

void L2Reference(const NoAttributes& /*attributes*/, const Call& call) {
  if (TypesOfUnary(call).quantized()) {
    Dispatch<kEightBit>(call.Input(0).dtype(), [&]<class T>() { NormalizeBytes<T>(call); });
    return;
  }
  ForEachRow<float, float>(call, [](std::span<const float> row, std::span<float> results) {
    const float length =
        std::max(std::sqrt(InterleavedSum(row, [](float x) { return x * x; })), kShortestLength);
    std::ranges::transform(row, results.begin(), [=](float x) { return x / length; });
  });
}

void InferLocalResponse(const LocalResponse& response, Inference& types) {
  if (response.radius < 0) Fail("the radius is {}, but must not be negative", response.radius);
  CheckRows(types, {.types = DataType::kFloat32});
  InferUnary(types, DataType::kFloat32);
}

void LocalResponseReference(const LocalResponse& response, const Call& call) {
  const auto radius = static_cast<size_t>(response.radius);
  ForEachRow<float, float>(call, [&](std::span<const float> row, std::span<float> results) {
    for (size_t i = 0; i < row.size(); ++i) {
      const size_t begin = i - std::min(i, radius);
      const size_t end = std::min(i + radius + 1, row.size());
      const float squares = SumOfSquares(row.subspan(begin, end - begin));
      results[i] = row[i] * static_cast<float>(lanes::Power<double>(
                                response.bias + response.alpha * squares, -response.beta));
    }
  });
}

void RequireChannels(const Inference& types, size_t index, std::string_view role) {
  Size channels = types.HasRank(0) ? types.sizes(0).back() : Size::Unknown();
  // Constants are folded together before a run can tell an open size, so they must agree.
  for (size_t earlier = 1; earlier < index && !channels.is_fixed(); ++earlier) {
    if (types.Has(earlier) && types.HasRank(earlier)) channels = Volume(types.sizes(earlier));
  }
  const Sizes sizes = types.InputSizes(index, role, {.types = DataType::kFloat32});
  if (!types.Allows(Same(Volume(sizes), channels))) {
    Fail("the {} has shape {}, but must have one element for each of the {} channels", role,
         ToString(sizes), ToString(channels));
  }
}

void InferBatchNorm(const Normalization& /*normalization*/, Inference& types) {
  CheckRows(types, {.types = DataType::kFloat32});
  size_t index = 0;
  for (const char* role : {"scale", "offset", "mean", "variance"})
    RequireChannels(types, ++index, role);
  InferUnary(types, DataType::kFloat32);
}

void BatchNormReference(const Normalization& normalization, const Call& call) {
  const auto scale = call.Input(1).values<float>();
  const auto offset = call.Input(2).values<float>();
  const auto mean = call.Input(3).values<float>();
  const auto variance = call.Input(4).values<float>();
  const auto factors = call.Scratch<float>(std::ssize(scale));
  for (size_t i = 0; i < factors.size(); ++i) {
    factors[i] = scale[i] / std::sqrt(variance[i] + normalization.epsilon);
  }
  ForEachRow<float, float>(call, [&](std::span<const float> row, std::span<float> results) {
    for (size_t i = 0; i < row.size(); ++i)
      results[i] = (row[i] - mean[i]) * factors[i] + offset[i];
  });
}

void InferLayerNorm(const Normalization& /*normalization*/, Inference& types) {
  CheckRows(types, {.types = DataType::kFloat32});
  if (types.Has(1)) RequireChannels(types, 1, "scale");
  if (types.Has(2)) RequireChannels(types, 2, "offset");
  InferUnary(types, DataType::kFloat32);
}

template <bool kCenters>
void LayerNormReference(const Normalization& normalization, const Call& call) {
  ForEachRow<float, float>(call, [&](std::span<const float> row, std::span<float> results) {
    const auto count = static_cast<float>(row.size());
    const float mean = kCenters ? InterleavedSum(row, [](float x) { return x; }) / count : 0;
    const float squares = InterleavedSum(row, [=](float x) { return (x - mean) * (x - mean); });
    const float factor = 1 / std::sqrt(squares / count + normalization.epsilon);
    for (size_t i = 0; i < row.size(); ++i) {
      results[i] = (row[i] - mean) * factor;
      if (call.Has(1)) results[i] *= call.Input(1).values<float>()[i];
      if (call.Has(2)) results[i] += call.Input(2).values<float>()[i];
    }
  });
}

}  // namespace

constexpr OpDef kBatchNorm = DefineOp<Normalization, InferBatchNorm, BatchNormReference>(
                                 {.name = "BATCH_NORM", .types = DataType::kFloat32})
                                 .With(Family::kRowwise);

constexpr OpDef kLayerNorm = DefineOp<Normalization, InferLayerNorm, LayerNormReference<true>>(
                                 {.name = "LAYER_NORM", .types = DataType::kFloat32})
                                 .With(Family::kRowwise);

constexpr OpDef kRmsNorm = DefineOp<Normalization, InferLayerNorm, LayerNormReference<false>>(
                               {.name = "RMS_NORM", .types = DataType::kFloat32})
                               .With(Family::kRowwise);

constexpr OpDef kL2Normalization =
    DefineOp<NoAttributes, InferL2, L2Reference>(
        {.name = "L2_NORMALIZATION", .types = kFloatOrEightBit, .scales = ScaleRule::kSignedUnit})
        .With(Family::kRowwise);

constexpr OpDef kLocalResponseNormalization =
    DefineOp<LocalResponse, InferLocalResponse, LocalResponseReference>(
        {.name = "LOCAL_RESPONSE_NORMALIZATION",
         .types = DataType::kFloat32,
         .notes = "The window is symmetric, as in LiteRT's default kernel."})
        .With(Family::kRowwise);

}  // namespace octavo::ops
