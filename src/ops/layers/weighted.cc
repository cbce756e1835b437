#include "ops/layers/weighted.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>

#include "base/error.h"
#include "numerics/repeatable.h"
#include "numerics/wrapping.h"
#include "ops/elementwise/conversion.h"

namespace octavo::ops {
namespace {

constexpr size_t kBias = 2;

TypeSet BiasTypesFor(DataType input, DataType result) {
  if (result == DataType::kFloat32) return DataType::kFloat32;
  return input == DataType::kInt16 ? kIndices : DataType::kInt32;
}

std::span<const float> RealValues(const Call& call, const Operand& operand) {
  if (operand.dtype() == DataType::kFloat32) return operand.values<float>();
  const auto reals = call.Scratch<float>(operand.shape().count());
  Dequantize(operand, reals);
  return reals;
}

std::span<const float> RealBias(const Call& call, int64_t channels) {
  return call.Has(kBias) ? call.Input(kBias).values<float>() : call.Scratch<float>(channels);
}

std::span<const int16_t> Steps(const Call& call, const Operand& operand) {
  if (operand.dtype() == DataType::kInt16) return operand.values<int16_t>();
  const auto steps = call.Scratch<int16_t>(operand.shape().count());
  Dispatch<kEightBit>(operand.dtype(), [&]<class T>() {
    const T* stored = operand.values<T>().data();
    ForEachScaledRun(*operand.type, [&](const ScaledRun& run) {
      for (int64_t i = run.begin; i < run.end; ++i) {
        steps[i] = static_cast<int16_t>(stored[i] - run.zero_point);
      }
    });
  });
  return steps;
}

}  // namespace

TypeSet WeightTypesFor(DataType input, Rounding rounding) {
  if (input == DataType::kFloat32) return DataType::kFloat32 | DataType::kInt8;
  if (rounding == Rounding::kHalfEven) return kEightBit;
  return input == DataType::kUint8 ? DataType::kUint8 : DataType::kInt8;
}

TypeSet ResultTypesFor(DataType input, Rounding rounding) {
  if (rounding != Rounding::kHalfEven) return input;
  return (kEightBit.contains(input) ? kEightBit | DataType::kInt32 : TypeSet(input)) |
         DataType::kFloat32;
}

WeightedTypes CheckWeighted(const Inference& types, const WeightedForm& form) {
  const TensorType& input = types.Input(0, "input",
                                        {.rank = form.input_rank,
                                         .types = kFloatOrQuantized,
                                         .scaled = true,
                                         .symmetric_int16 = true});
  const TensorType& weights = types.Input(1, "weight",
                                          {.rank = form.weights_rank,
                                           .types = WeightTypesFor(input.dtype, types.rounding()),
                                           .scaled = true,
                                           .per_channel = true});
  const Sizes& filter = types.sizes(1);
  if (!types.Allows(AtMost(1, Volume(filter)))) {
    Fail("the weights are empty: {} {}", ToString(weights.dtype), ToString(filter));
  }

  const Size& channels = filter[form.channel_axis];
  const Quantization& scales = weights.quantization;
  if (scales.per_channel() && (scales.axis != form.channel_axis ||
                               !types.Allows(Same(std::ssize(scales.scales), channels)))) {
    Fail(
        "the weights have {} scales along axis {}, but must have one scale, or one for each output "
        "channel ({}, along axis {})",
        scales.scales.size(), scales.axis, ToString(channels), form.channel_axis);
  }
  const TensorType& result =
      types.Declared(0, {.types = ResultTypesFor(input.dtype, types.rounding()),
                         .scaled = true,
                         .symmetric_int16 = true});
  if (types.Has(kBias)) {
    const Sizes bias = types.InputSizes(
        kBias, "bias", {.types = BiasTypesFor(input.dtype, result.dtype), .per_channel = true});
    if (!types.Allows(Same(Volume(bias), channels))) {
      Fail("the bias has shape {}, but must have one element for each of the {} output channels",
           ToString(bias), ToString(channels));
    }
  }
  return {input, weights, result, types.rounding()};
}

void CheckMultipliers(const OutputStage& stage) {
  // A multiplier can only be too large.
  const auto& scales = stage.weights->scales;
  if (!scales.empty()) stage.ChannelMultiplier(std::ranges::max_element(scales) - scales.begin());
}

float FusedSum(float sum, const float* a, const float* b, int64_t count) {
  for (int64_t i = 0; i < count; ++i) sum = std::fma(a[i], b[i], sum);
  return sum;
}

FloatLayer::FloatLayer(const Call& call, Activation activation, int64_t depth)
    : input(call.Input(0).values<float>()),
      weights(RealValues(call, call.Input(1))),
      sums_(call.Scratch<double>(call.Output().shape().back())),
      bias_(RealBias(call, std::ssize(sums_))),
      bounds_(RealBounds(activation)),
      is_deep_(depth > kDeepestFloatLayer),
      next_(call.Output().values<float>().data()) {
  std::ranges::transform(bias_, sums_.begin(), FirstSum);
}

void FloatLayer::Add(int64_t channel, const float* a, const float* b, int64_t count) {
  double& sum = sums_[channel];
  sum = is_deep_ ? std::inner_product(a, a + count, b, sum)
                 : FusedSum(static_cast<float>(sum), a, b, count);
}

void FloatLayer::Emit() {
  for (const double sum : sums_) {
    *next_++ = std::clamp(static_cast<float>(sum), bounds_.lowest, bounds_.highest);
  }
  std::ranges::transform(bias_, sums_.begin(), FirstSum);
}

IntegerLayer::IntegerLayer(const Call& call, const OutputStage& stage, Activation activation)
    : input(Steps(call, call.Input(0))),
      weights(Steps(call, call.Input(1))),
      sums_(call.Scratch<int64_t>(call.Output().shape().back())),
      has_wide_weights_(call.Input(1).dtype() == DataType::kInt16),
      stage_(stage),
      bias_(call.Scratch<int64_t>(std::ssize(sums_))),
      multipliers_(call.Scratch<Multiplier>(std::ssize(sums_))),
      real_bounds_(RealBounds(activation)),
      next_(call.Output()) {
  if (next_.dtype() == DataType::kFloat32) {
    real_bias_ = RealBias(call, std::ssize(sums_));
    return;
  }
  for (int64_t channel = 0; channel < std::ssize(sums_); ++channel) {
    multipliers_[channel] = stage.ChannelMultiplier(channel);
  }
  if (!call.Has(kBias)) return;
  Dispatch<kIndices>(call.Input(kBias).dtype(), [&]<class T>() {
    std::ranges::copy(call.Input(kBias).values<T>(), bias_.begin());
  });
}

void IntegerLayer::Emit() {
  next_.dtype() == DataType::kFloat32 ? EmitReals() : EmitCodes();
  next_.data += sums_.size() * SizeOf(next_.dtype());
  std::ranges::fill(sums_, 0);
}

void IntegerLayer::EmitReals() const {
  auto* results = reinterpret_cast<float*>(next_.data);
  for (int64_t channel = 0; channel < std::ssize(sums_); ++channel) {
    const float real = static_cast<float>(sums_[channel]) * stage_.SumStep(channel);
    results[channel] =
        std::clamp(real + real_bias_[channel], real_bounds_.lowest, real_bounds_.highest);
  }
}

void IntegerLayer::EmitCodes() const {
  Dispatch<kQuantized | DataType::kInt32>(next_.dtype(), [&]<class T>() {
    T* results = reinterpret_cast<T*>(next_.data);
    for (size_t channel = 0; channel < sums_.size(); ++channel) {
      const int64_t sum = Wrapping<std::plus<>>(sums_[channel], bias_[channel]);
      const int64_t wrapped = stage_.wide ? sum : static_cast<int32_t>(sum);
      results[channel] = static_cast<T>(
          std::is_same_v<T, int32_t> ? sum : stage_.Apply(wrapped, multipliers_[channel]));
    }
  });
}

void IntegerLayer::Add(int64_t channel, const int16_t* a, const int16_t* b, int64_t count) {
  // So many products with 8-bit weights fit an int32. The compiler vectorizes such a block.
  constexpr int kBlock = 16;
  int64_t sum = sums_[channel];
  int64_t i = 0;
  for (; i + kBlock <= count && !has_wide_weights_; i += kBlock) {
    int32_t block = 0;
    for (int lane = 0; lane < kBlock; ++lane) block += a[i + lane] * b[i + lane];
    sum += block;
  }
  sums_[channel] = std::inner_product(a + i, a + count, b + i, sum);
}

}  // namespace octavo::ops
