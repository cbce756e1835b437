#include "ops/recurrent/svdf.h"

#include <algorithm>
#include <span>

#include "base/error.h"
#include "numerics/fixed_point.h"
#include "ops/elementwise/conversion.h"
#include "ops/layers/weighted.h"

namespace octavo::ops {
namespace {

enum SvdfSlot : size_t { kFrame, kFeatureWeights, kTimeWeights, kUnitBias, kMemory };

constexpr TypeSet kSvdfTypes = DataType::kFloat32 | DataType::kInt8;

void InferSvdf(const Svdf& svdf, Inference& types) {
  const DataType dtype = types.Input(kFrame, "input", {2, kSvdfTypes, true}).dtype;
  const bool integer = dtype == DataType::kInt8;
  const Sizes input = types.InputSizes(kFrame, "input", {.rank = 2});
  const Sizes features =
      types.InputSizes(kFeatureWeights, "feature weights", {2, dtype | DataType::kInt8, true});
  const Sizes times = types.InputSizes(kTimeWeights, "time weights",
                                       {2, integer ? DataType::kInt16 : kSvdfTypes, true});
  if (svdf.rank < 1 || !types.Allows(Divides(svdf.rank, features[0]) & Same(features[1], input[1]) &
                                     Same(times[0], features[0]) & AtMost(1, times[1]))) {
    Fail("weights of shapes {} and {} do not fit rank {} and an input of shape {}",
         ToString(features), ToString(times), svdf.rank, ToString(input));
  }
  const Size units = FloorDiv(features[0], svdf.rank);
  if (types.Has(kUnitBias) &&
      !types.Allows(
          Same(types.InputSizes(kUnitBias, "bias", {1, integer ? DataType::kInt32 : dtype})[0],
               units))) {
    Fail("the bias must have {} elements", ToString(units));
  }
  types.State(kMemory, "state", {.types = integer ? DataType::kInt16 : dtype, .scaled = true});
  if (!types.Allows(Same(Volume(types.sizes(kMemory)), input[0] * Volume(times)))) {
    Fail("the state has shape {}, but must have [{}, {}]", ToString(types.sizes(kMemory)),
         ToString(input[0]), ToString(Volume(times)));
  }
  types.Declared(0, {.scaled = true});
  types.SetOutput(0, dtype, {input[0], units});
}

// `feature(item, filter)` gives the newest entry of a memory, and `finish(result, unit, memories,
// first)` a result from the memories of its filters, whose time weights start at `first`.
template <class Memory, class Feature, class Finish>
void FilterMemories(const Svdf& svdf, const Call& call, const Feature& feature,
                    const Finish& finish) {
  const Shape& times = call.Input(kTimeWeights).shape();
  const int64_t units = call.Output().shape()[1];
  Memory* memory = call.State(kMemory).values<Memory>().data();
  for (int64_t result = 0; result < call.Output().shape().count(); ++result) {
    const std::span<const Memory> memories(memory, svdf.rank * times[1]);
    const int64_t first = result % units * svdf.rank;
    for (int64_t filter = first; filter < first + svdf.rank; ++filter, memory += times[1]) {
      std::copy_n(memory + 1, times[1] - 1, memory);
      memory[times[1] - 1] = feature(result / units, filter);
    }
    finish(result, result % units, memories, first * times[1]);
  }
}

void RunFloatSvdf(const Svdf& svdf, const Call& call) {
  const auto reals = [&](SvdfSlot slot) -> const float* {
    const Operand& weights = call.Input(slot);
    if (weights.dtype() == DataType::kFloat32) return weights.values<float>().data();
    const std::span<float> widened = call.Scratch<float>(weights.shape().count());
    Dequantize(weights, widened);
    return widened.data();
  };
  const float* input = reals(kFrame);
  const float* features = reals(kFeatureWeights);
  const float* times = reals(kTimeWeights);
  const int64_t depth = call.Input(kFrame).shape()[1];
  const Bounds<float> bounds = RealBounds(svdf.activation);
  FilterMemories<float>(
      svdf, call,
      [&](int64_t item, int64_t filter) {
        return FusedSum(0, features + filter * depth, input + item * depth, depth);
      },
      [&](int64_t result, int64_t unit, std::span<const float> memories, int64_t first) {
        const float bias = call.Has(kUnitBias) ? reals(kUnitBias)[unit] : 0;
        call.Output().values<float>()[result] =
            std::clamp(FusedSum(bias, times + first, memories.data(), std::ssize(memories)),
                       bounds.lowest, bounds.highest);
      });
}

void RunIntegerSvdf(const Svdf& svdf, const Call& call) {
  const auto scale = [&](SvdfSlot slot) { return call.Input(slot).quantization().scale(); };
  const Quantization& results = call.Output().quantization();
  const Multiplier to_memory =
      SplitMultiplier(scale(kFrame) * scale(kFeatureWeights) / scale(kMemory));
  const Multiplier to_result =
      SplitMultiplier(scale(kMemory) * scale(kTimeWeights) / results.scale());
  const int8_t* input = call.Input(kFrame).values<int8_t>().data();
  const int8_t* features = call.Input(kFeatureWeights).values<int8_t>().data();
  const int16_t* times = call.Input(kTimeWeights).values<int16_t>().data();
  const int32_t zero_point = call.Input(kFrame).quantization().zero_point();
  const int64_t depth = call.Input(kFrame).shape()[1];
  FilterMemories<int16_t>(
      svdf, call,
      [&](int64_t item, int64_t filter) {
        uint32_t sum = 0;
        for (int64_t i = 0; i < depth; ++i)
          sum += features[filter * depth + i] * (input[item * depth + i] - zero_point);
        return Saturate<int16_t>(Rescale(static_cast<int32_t>(sum), to_memory));
      },
      [&](int64_t result, int64_t unit, std::span<const int16_t> memories, int64_t first) {
        uint32_t sum = call.Has(kUnitBias) ? call.Input(kUnitBias).values<int32_t>()[unit] : 0;
        for (const int16_t entry : memories) sum += entry * times[first++];
        call.Output().values<int8_t>()[result] = Saturate<int8_t>(
            int64_t{results.zero_point()} + Rescale(static_cast<int32_t>(sum), to_result));
      });
}

void SvdfReference(const Svdf& svdf, const Call& call) {
  (call.Input(kFrame).dtype() == DataType::kInt8 ? RunIntegerSvdf : RunFloatSvdf)(svdf, call);
}

}  // namespace

constexpr OpDef kSvdf = DefineOp<Svdf, InferSvdf, SvdfReference>(
                            {.name = "SVDF",
                             .types = kSvdfTypes,
                             .storable_operands = Operands(kFeatureWeights, kTimeWeights),
                             .notes = "The int8 form has int16 time weights and state."})
                            .With(Trait::kStreams);

}  // namespace octavo::ops
