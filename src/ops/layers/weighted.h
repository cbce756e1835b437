#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "ops/elementwise/activation.h"
#include "ops/layers/output_stage.h"
#include "ops/op.h"

// What the operators with weights share. Their operands are the input, the weights and an optional
// bias, and their result's last axis is the output channel.
namespace octavo::ops {

struct WeightedForm {
  std::optional<int> input_rank;
  int weights_rank = 0;
  // The axis of the weights that counts output channels.
  int channel_axis = 0;
};

// Checks the types and scales of the operands and of the result, and the size of the bias.
WeightedTypes CheckWeighted(const Inference& types, const WeightedForm& form);

// The types that a layer's second operand and its result may have, given its first operand's.
TypeSet WeightTypesFor(DataType input, Rounding rounding);
TypeSet ResultTypesFor(DataType input, Rounding rounding);

// Throws if some channel's scales are too far apart.
void CheckMultipliers(const OutputStage& stage);

inline WeightedTypes TypesOfWeighted(const Call& call) {
  return {*call.Input(0).type, *call.Input(1).type, *call.Output().type, call.rounding()};
}

// A layer lets an operator's loops ignore element types. For each position of the result in turn,
// they add products of `input` and `weights` to `sums`, one for each channel, and call Emit().

class FloatLayer {
 public:
  // Integer weights are dequantized.
  FloatLayer(const Call& call, Activation activation);

  // Adds the bias, stores the next position of the result, and clears the sums.
  void Emit();

  std::span<const float> input;
  std::span<const float> weights;
  std::span<float> sums;

 private:
  std::span<const float> bias_;
  Bounds<float> bounds_;
  float* next_;
};

class IntegerLayer {
 public:
  IntegerLayer(const Call& call, const OutputStage& stage, Activation activation);

  void Emit();

  // These two are measured from their zero points.
  std::span<const int16_t> input;
  std::span<const int16_t> weights;
  std::span<int64_t> sums;

 private:
  void EmitReals() const;
  void EmitCodes() const;

  OutputStage stage_;
  std::span<int64_t> bias_;
  std::span<Multiplier> multipliers_;
  std::span<const float> real_bias_;
  Bounds<float> real_bounds_;
  Result next_;
};

// ConvolutionStage or MatrixStage.
using StageRule = OutputStage (*)(const WeightedTypes&, Activation, bool int32_sums);

// Calls `loops` with the layer that suits the input's type.
template <class Loops>
void WithLayer(const Call& call, StageRule stage, Activation activation, bool int32_sums,
               const Loops& loops) {
  if (call.Input(0).dtype() == DataType::kFloat32) {
    FloatLayer layer(call, activation);
    loops(layer);
  } else {
    IntegerLayer layer(call, stage(TypesOfWeighted(call), activation, int32_sums), activation);
    loops(layer);
  }
}

float Dot(const float* a, const float* b, int64_t count);
// The elements of `b` must be steps of an 8-bit type, so that 16 products fit an int32.
int64_t Dot(const int16_t* a, const int16_t* b, int64_t count);

}  // namespace octavo::ops
