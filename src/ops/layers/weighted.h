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

// sum + a[0] * b[0] + a[1] * b[1] and so on, each step by one fused multiply-add.
float FusedSum(float sum, const float* a, const float* b, int64_t count);

// A layer lets an operator's loops ignore element types. For each position of the result in turn,
// they Add products of `input` and `weights` to each channel's sum, and call Emit().

class FloatLayer {
 public:
  // Integer weights are dequantized. A result has `depth` products.
  FloatLayer(const Call& call, Activation activation, int64_t depth);

  void Add(int64_t channel, const float* a, const float* b, int64_t count);
  // Stores the next position of the result, and starts the sums anew.
  void Emit();

  std::span<const float> input;
  std::span<const float> weights;

 private:
  std::span<double> sums_;
  std::span<const float> bias_;
  Bounds<float> bounds_;
  bool is_deep_;
  float* next_;
};

class IntegerLayer {
 public:
  IntegerLayer(const Call& call, const OutputStage& stage, Activation activation);

  void Add(int64_t channel, const int16_t* a, const int16_t* b, int64_t count);
  void Emit();

  // These two are measured from their zero points.
  std::span<const int16_t> input;
  std::span<const int16_t> weights;

 private:
  void EmitReals() const;
  void EmitCodes() const;

  std::span<int64_t> sums_;
  bool has_wide_weights_;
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
               int64_t depth, const Loops& loops) {
  if (call.Input(0).dtype() == DataType::kFloat32) {
    FloatLayer layer(call, activation, depth);
    loops(layer);
  } else {
    IntegerLayer layer(call, stage(TypesOfWeighted(call), activation, int32_sums), activation);
    loops(layer);
  }
}

}  // namespace octavo::ops
