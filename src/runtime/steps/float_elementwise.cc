// Elementwise operators on float tensors.

#include <algorithm>
#include <array>

#include "ops/arithmetic.h"
#include "ops/binary.h"
#include "ops/conversion.h"
#include "ops/curve.h"
#include "ops/rectifier.h"
#include "ops/unary.h"
#include "runtime/steps/flat.h"
#include "runtime/steps/stored.h"

namespace octavo {
namespace {

using kernels::BinaryOp;
using kernels::UnaryOp;
using ops::Activation;

struct UnaryRule {
  const OpDef* op;
  UnaryOp kernel;
  Activation clamp = Activation::kNone;
};

constexpr std::array kUnaryRules = {
    UnaryRule{&ops::kRelu, UnaryOp::kIdentity, Activation::kRelu},
    UnaryRule{&ops::kRelu6, UnaryOp::kIdentity, Activation::kRelu6},
    UnaryRule{&ops::kReluN1To1, UnaryOp::kIdentity, Activation::kReluN1To1},
    UnaryRule{&ops::kSqrt, UnaryOp::kSqrt},
    UnaryRule{&ops::kExp, UnaryOp::kExp},
    UnaryRule{&ops::kLogistic, UnaryOp::kLogistic},
    UnaryRule{&ops::kHardSwish, UnaryOp::kHardSwish},
};

struct BinaryRule {
  const OpDef* op;
  BinaryOp kernel;
};

constexpr std::array kBinaryRules = {
    BinaryRule{&ops::kAdd, BinaryOp::kAdd},
    BinaryRule{&ops::kSub, BinaryOp::kSub},
    BinaryRule{&ops::kMul, BinaryOp::kMul},
    BinaryRule{&ops::kDiv, BinaryOp::kDiv},
    BinaryRule{&ops::kMinimum, BinaryOp::kMinimum},
    BinaryRule{&ops::kMaximum, BinaryOp::kMaximum},
    BinaryRule{&ops::kSquaredDifference, BinaryOp::kSquaredDifference},
};

}  // namespace

std::optional<FlatOp> LowerFloatElementwise(const Lowering& lowering, const Node& node) {
  if (!node.has_input(0) || lowering.type(node.inputs[0]).dtype != DataType::kFloat32) {
    return std::nullopt;
  }
  const kernels::ElementwiseKernels& kernels = lowering.kernels().elementwise;
  FlatOp op{
      .operands = {node.inputs[0]}, .nodes = {&node}, .kernel = "float elementwise", .cost = 0.5};

  if (const auto* rule = std::ranges::find(kUnaryRules, node.op, &UnaryRule::op);
      rule != kUnaryRules.end()) {
    op.apply = [&kernels, rule, bounds = RealBounds(rule->clamp)](const void* a, const void*,
                                                                  int64_t count, void* output) {
      kernels.unary_floats(rule->kernel, static_cast<const float*>(a), count, bounds.lowest,
                           bounds.highest, static_cast<float*>(output));
    };
    return op;
  }

  if (const auto* rule = std::ranges::find(kBinaryRules, node.op, &BinaryRule::op);
      rule != kBinaryRules.end()) {
    const auto* arithmetic = std::any_cast<ops::Arithmetic>(&node.attributes);
    const auto bounds =
        RealBounds(arithmetic != nullptr ? arithmetic->activation : Activation::kNone);
    op.operands.push_back(node.inputs[1]);
    op.apply = [&kernels, rule, bounds](const void* a, const void* b, int64_t count, void* output) {
      kernels.binary_floats(rule->kernel, static_cast<const float*>(a),
                            static_cast<const float*>(b), count, bounds.lowest, bounds.highest,
                            static_cast<float*>(output));
    };
    return op;
  }

  if (node.op != &ops::kQuantize) return std::nullopt;
  const TensorType& type = lowering.type(node.outputs[0]);
  if (type.quantization.per_channel()) return std::nullopt;
  op.apply = [&kernels, scale = type.quantization.scale(), element = ElementOf(type.dtype),
              range = RangeOf(type, IntegerBounds(type.dtype))](const void* a, const void*,
                                                                int64_t count, void* output) {
    kernels.quantize(static_cast<const float*>(a), count, scale, element, range, output);
  };
  return op;
}

}  // namespace octavo
