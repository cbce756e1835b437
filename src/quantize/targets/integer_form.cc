#include "quantize/targets/integer_form.h"

#include <algorithm>
#include <any>

#include "formats/tflite/integer_rules.h"
#include "ops/elementwise/arithmetic.h"
#include "ops/kinds.h"
#include "ops/layers/convolution.h"
#include "ops/layers/fully_connected.h"
#include "ops/reduction/reduction.h"
#include "quantize/plan/weighted_layer.h"

namespace octavo::quantize {
namespace {

// Whether the operands are such as the operator's integer form takes.
bool HasIntegerOperands(const Graph& graph, const Node& node) {
  for (size_t slot = 0; slot < node.inputs.size(); ++slot) {
    if (!node.has_input(slot)) continue;
    const Value& value = graph.values[node.inputs[slot]];
    const bool is_parameter =
        node.op->scales == ScaleRule::kWeighted && (slot == kWeightsSlot || slot == kBiasSlot);
    if (value.is_state || (is_parameter && !value.is_constant())) return false;
    if (kQuantized.contains(value.type.dtype) && !value.type.quantization.empty()) return false;
  }
  return true;
}

bool HasUsableKernel(const TargetDescription& target, const Graph& graph, const Node& node,
                     DataType type) {
  if (type == DataType::kFloat32 || (type == DataType::kInt16 && !target.allows_int16))
    return false;
  // These kernels exist, but would spoil the result. The comparisons take values within 1/256 as
  // equal, and no scale from 1 up. An int16 sum keeps its operand's scale, and so saturates. The
  // int16 tables have too few entries to follow a steep function.
  if (node.op->has(Trait::kCompares) ||
      (type == DataType::kInt16 &&
       (node.op == &ops::kSum || node.op->has(Trait::kSteepNearZero)))) {
    return false;
  }
  return node.op->types.contains(type) && target.has_kernel(graph, node, type);
}

}  // namespace

DataType ToDataType(ActivationType type) {
  if (type == ActivationType::kInt16) return DataType::kInt16;
  return type == ActivationType::kUint8 ? DataType::kUint8 : DataType::kInt8;
}

DataType IntegerType(const TargetDescription& target, const Graph& graph, const Node& node,
                     DataType wanted) {
  if (node.op->scales != ScaleRule::kFloatOnly && HasIntegerOperands(graph, node)) {
    if (HasUsableKernel(target, graph, node, wanted)) return wanted;
    const bool may_narrow = wanted == DataType::kUint8 || !target.allows_float;
    if (may_narrow && HasUsableKernel(target, graph, node, DataType::kInt8)) return DataType::kInt8;
  }
  return DataType::kFloat32;
}

bool NeedsSymmetricConstant(const Node& node, size_t slot) {
  return slot == 1 && SumsProducts(node) && node.op->scales != ScaleRule::kWeighted;
}

bool HasFixedScale(ScaleRule rule) { return tflite::FixedScale(rule, DataType::kInt8).has_value(); }

Encoding FixedEncoding(ScaleRule rule, DataType type) {
  return {type, tflite::FixedScale(rule, type).value()};
}

// The fixed-point exponentials shift their operand up, and never down.
double FinestOperandScale(const Node& node) {
  return node.op->has(Trait::kExponentiates) ? 0x1p-18 : 0;
}

// A clamp's bounds, counted in steps, must fit an int32.
double FinestResultScale(const Node& node) {
  const ops::Activation* fused = FusedActivation(node);
  const ops::Activation clamp = fused != nullptr ? *fused : LoneActivation(node);
  return clamp == ops::Activation::kNone || clamp == ops::Activation::kRelu ? 0 : 0x1p-28;
}

double InternalStep(const Node& node, std::span<const double> operand_scales) {
  const double coarsest = std::ranges::max(operand_scales);
  switch (node.op->rescaling) {
    case Rescaling::kFirst:
      return operand_scales[0];
    case Rescaling::kCoarsest:
      return coarsest;
    case Rescaling::kSquare:
      return coarsest * coarsest;
    case Rescaling::kProduct:
      return operand_scales[0] * operand_scales[1];
    case Rescaling::kNone:
      break;
  }
  return node.op->scales == ScaleRule::kShared ? coarsest : 0;
}

void UseGeneralInt16Form(Node& node) {
  if (auto* sum = std::any_cast<ops::Arithmetic>(&node.attributes)) sum->power_of_two_form = false;
  if (auto* layer = std::any_cast<ops::Convolution>(&node.attributes)) layer->int32_sums = false;
  if (auto* layer = std::any_cast<ops::FullyConnected>(&node.attributes)) layer->int32_sums = false;
}

}  // namespace octavo::quantize
