#include "ops/layers/fully_connected.h"

#include "base/error.h"
#include "ops/layers/weighted.h"

namespace octavo::ops {
namespace {

Sizes ResultSizes(const FullyConnected& attributes, const Inference& types) {
  const Sizes& weights = types.sizes(1);
  const Size& depth = weights[1];
  Sizes input = types.HasRank(0) ? types.sizes(0) : Sizes{Size::Unknown()};
  if (!attributes.keep_dims) {
    if (!types.Allows(Divides(depth, Volume(input)))) {
      Fail(
          "the input has shape {}, which does not divide into the rows of {} that weights of "
          "shape {} take",
          ToString(input), ToString(depth), ToString(weights));
    }
    return {FloorDiv(Volume(input), depth), weights[0]};
  }
  if (input.empty() || !types.Allows(Same(input.back(), depth))) {
    Fail("the input has shape {}, but weights of shape {} need its last axis to be {}",
         ToString(input), ToString(weights), ToString(depth));
  }
  input.back() = weights[0];
  return input;
}

void Infer(const FullyConnected& attributes, Inference& types) {
  const WeightedTypes found = CheckWeighted(types, {.weights_rank = 2});
  if (attributes.keep_dims && !types.HasRank(0)) {
    types.SetOutputOfOpenRank(0, found.output.dtype);
  } else {
    types.SetOutput(0, found.output.dtype, ResultSizes(attributes, types));
  }
  if (found.input.dtype != DataType::kFloat32) {
    CheckMultipliers(MatrixStage(found, attributes.activation, attributes.int32_sums));
  }
}

void Reference(const FullyConnected& attributes, const Call& call) {
  const int64_t channels = call.Input(1).shape()[0];
  const int64_t depth = call.Input(1).shape()[1];
  WithLayer(call, MatrixStage, attributes.activation, attributes.int32_sums, depth,
            [&](auto& layer) {
              for (size_t row = 0; row < layer.input.size(); row += depth) {
                for (int64_t channel = 0; channel < channels; ++channel) {
                  layer.Add(channel, &layer.input[row], &layer.weights[channel * depth], depth);
                }
                layer.Emit();
              }
            });
}

}  // namespace

constexpr OpDef kFullyConnected =
    DefineOp<FullyConnected, Infer, Reference>(
        {.name = "FULLY_CONNECTED", .types = kFloatOrQuantized, .scales = ScaleRule::kWeighted})
        .With(Family::kProduct);

}  // namespace octavo::ops
