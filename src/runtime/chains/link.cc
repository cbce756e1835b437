#include "runtime/chains/link.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "ops/elementwise/arithmetic.h"
#include "ops/elementwise/binary.h"
#include "ops/elementwise/conversion.h"
#include "ops/elementwise/curve.h"
#include "ops/elementwise/rectifier.h"
#include "ops/elementwise/unary.h"
#include "ops/evaluate.h"
#include "ops/kinds.h"
#include "runtime/steps/flat.h"

namespace octavo {
namespace {

using kernels::ChainOp;
using kernels::UnaryOp;

struct FunctionRule {
  const OpDef* op;
  UnaryOp function;
};

constexpr std::array kFunctionRules = {
    FunctionRule{&ops::kSqrt, UnaryOp::kSqrt},
    FunctionRule{&ops::kRsqrt, UnaryOp::kRsqrt},
    FunctionRule{&ops::kExp, UnaryOp::kExp},
    FunctionRule{&ops::kLog, UnaryOp::kLog},
    FunctionRule{&ops::kLogistic, UnaryOp::kLogistic},
    FunctionRule{&ops::kTanh, UnaryOp::kTanh},
    FunctionRule{&ops::kGelu, UnaryOp::kGelu},
    FunctionRule{&ops::kElu, UnaryOp::kElu},
    FunctionRule{&ops::kErf, UnaryOp::kErf},
    FunctionRule{&ops::kSoftplus, UnaryOp::kSoftplus},
    FunctionRule{&ops::kSin, UnaryOp::kSin},
    FunctionRule{&ops::kCos, UnaryOp::kCos},
    FunctionRule{&ops::kAbs, UnaryOp::kAbs},
    FunctionRule{&ops::kNeg, UnaryOp::kNeg},
    FunctionRule{&ops::kSign, UnaryOp::kSign},
    FunctionRule{&ops::kFloor, UnaryOp::kFloor},
    FunctionRule{&ops::kCeil, UnaryOp::kCeil},
    FunctionRule{&ops::kRound, UnaryOp::kRound},
};

struct InstructionRule {
  const OpDef* op;
  ChainOp instruction;
  size_t operands = 2;
};

constexpr std::array kInstructionRules = {
    InstructionRule{&ops::kAdd, ChainOp::kAdd},
    InstructionRule{&ops::kSub, ChainOp::kSub},
    InstructionRule{&ops::kSquaredDifference, ChainOp::kSub},
    InstructionRule{&ops::kMul, ChainOp::kMul},
    InstructionRule{&ops::kDiv, ChainOp::kDiv},
    InstructionRule{&ops::kMinimum, ChainOp::kMinimum},
    InstructionRule{&ops::kMaximum, ChainOp::kMaximum},
    InstructionRule{&ops::kPrelu, ChainOp::kPrelu},
    InstructionRule{&ops::kPow, ChainOp::kPow},
    InstructionRule{&ops::kSquare, ChainOp::kSquare, 1},
    InstructionRule{&ops::kHardSwish, ChainOp::kHardSwish, 1},
    InstructionRule{&ops::kLeakyRelu, ChainOp::kLeaky, 1},
};

// A scalar operand makes some operators cheaper.
Link WithScalar(Link link, float scalar) {
  if (link.op == ChainOp::kPow && scalar == 2) return {.op = ChainOp::kSquare};
  if (std::isnan(scalar)) return link;
  if (link.op == ChainOp::kMaximum) return {.bounds = {scalar, INFINITY}};
  if (link.op == ChainOp::kMinimum) return {.bounds = {-INFINITY, scalar}};
  return link;
}

std::optional<Link> FindLink(const Lowering& lowering, const Node& node) {
  if (node.op->has(Trait::kConverts)) return Link{};
  if (node.op == &ops::kRelu0To1) return Link{.bounds = {0, 1}};
  if (LoneActivation(node) != ops::Activation::kNone) {
    return Link{.bounds = RealBounds(LoneActivation(node))};
  }
  if (const auto* rule = std::ranges::find(kFunctionRules, node.op, &FunctionRule::op);
      rule != kFunctionRules.end()) {
    const bool by_tanh = node.op == &ops::kGelu && node.get<ops::Gelu>().approximate;
    return Link{.op = ChainOp::kFunction,
                .function = by_tanh ? UnaryOp::kTanhGelu : rule->function};
  }
  const auto* rule = std::ranges::find(kInstructionRules, node.op, &InstructionRule::op);
  if (rule == kInstructionRules.end()) return std::nullopt;
  Link link{.operands = rule->operands,
            .op = rule->instruction,
            .squares = node.op == &ops::kSquaredDifference};
  if (node.op == &ops::kLeakyRelu) link.constant = node.get<ops::LeakyRelu>().alpha;
  if (const ops::Activation* clamp = FusedActivation(node)) link.bounds = RealBounds(*clamp);
  const Value& last = lowering.value(node.inputs[link.operands - 1]);
  const bool has_scalar =
      last.is_constant() && last.type.dtype == DataType::kFloat32 && last.type.shape.count() == 1;
  return has_scalar ? WithScalar(link, last.values<float>()[0]) : link;
}

}  // namespace

std::optional<Link> AsLink(const Lowering& lowering, const Node& node) {
  if (!IsElementwise(node) || !lowering.IsChecked(node)) return std::nullopt;
  const std::optional<Link> link = FindLink(lowering, node);
  if (!link) return std::nullopt;

  const TensorType& first = lowering.type(node.inputs[0]);
  const TensorType& result = lowering.type(node.outputs[0]);
  bool takes_codes = ComputesInFloat(lowering.graph(), node);
  if (takes_codes && IsSumOfBytes(lowering, node)) return std::nullopt;
  if (node.op->has(Trait::kConverts)) {
    // From bytes to bytes a table serves, which is often only a flip.
    const bool requantizes = IsScaled(first) && IsScaled(result);
    takes_codes = !requantizes || (node.rounding == Rounding::kHalfEven &&
                                   SizeOf(first.dtype) + SizeOf(result.dtype) > 2);
  }
  const auto fits = [&](const TensorType& type) {
    return type.dtype == DataType::kFloat32 ||
           (takes_codes && IsScaled(type) && !type.quantization.per_channel());
  };
  const bool all_fit =
      fits(first) && fits(lowering.type(node.inputs[link->operands - 1])) && fits(result);
  return all_fit ? link : std::nullopt;
}

}  // namespace octavo
