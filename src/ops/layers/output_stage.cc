#include "ops/layers/output_stage.h"

#include "ops/type_set.h"

namespace octavo::ops {

Multiplier OutputStage::ChannelMultiplier(int64_t channel) const {
  if (rounding == Rounding::kHalfEven) {
    if (output->empty()) return {};  // Raw sums or real results.
    return SplitMultiplier(SumStep(channel) / output->scale());
  }
  const double exact = double{input->scale()} * weights->scale(channel);
  const double product = float_product ? input->scale() * weights->scale(channel) : exact;
  return SplitMultiplier(product / output->scale());
}

OutputStage ConvolutionStage(const WeightedTypes& types, Activation activation, bool int32_sums) {
  return {.input = &types.input.quantization,
          .weights = &types.weights.quantization,
          .output = &types.output.quantization,
          .float_product = types.input.dtype == DataType::kUint8,
          .wide = types.input.dtype == DataType::kInt16 && !int32_sums,
          .bounds = kQuantized.contains(types.output.dtype) ? StoredBounds(activation, types.output)
                                                            : IntegerBounds(DataType::kInt32),
          .rounding = types.rounding};
}

OutputStage MatrixStage(const WeightedTypes& types, Activation activation, bool int32_sums) {
  OutputStage stage = ConvolutionStage(types, activation, int32_sums);
  stage.float_product = !types.weights.quantization.per_channel();
  return stage;
}

}  // namespace octavo::ops
