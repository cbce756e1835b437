#include "formats/tflite/legalize/legalize_int64.h"

#include <algorithm>
#include <vector>

#include "base/error.h"
#include "ops/elementwise/arithmetic.h"
#include "ops/elementwise/binary.h"
#include "ops/elementwise/conversion.h"
#include "ops/elementwise/logic.h"
#include "ops/elementwise/unary.h"

namespace octavo::tflite {
namespace {

// Compilers choose the order of arguments, so no call has two that emit.
class Int64Speller {
 public:
  explicit Int64Speller(Rewriter& graph) : graph_(graph) {}

  ValueId Quotient(ValueId a, ValueId b, bool toward_zero) {
    const ValueId modulus = graph_.Emit(ops::kFloorMod, NoAttributes{}, {a, b});
    const ValueId zero = Integer(0);
    const ValueId a_is_negative = Test(ops::kLess, a, zero);
    const ValueId negative = Test(ops::kNotEqual, a_is_negative, Test(ops::kLess, b, zero));
    const ValueId rounds_down = CastTo(
        Test(ops::kLogicalAnd, negative, Test(ops::kNotEqual, modulus, zero)), DataType::kInt64);
    // With the sign of `a`, so that taking it away cannot overflow.
    const ValueId remainder = Apply(ops::kSub, modulus, Apply(ops::kMul, b, rounds_down));
    const ValueId quotient = ExactQuotient(Apply(ops::kSub, a, remainder), b);
    return toward_zero ? quotient : Apply(ops::kSub, quotient, rounds_down);
  }

  ValueId Power(ValueId base, int64_t exponent) {
    if (exponent == 1) return base;
    const ValueId even = Power(Apply(ops::kMul, base, base), exponent / 2);
    return exponent % 2 == 0 ? even : Apply(ops::kMul, even, base);
  }

 private:
  // Each estimate in float32 finds 22 more bits.
  ValueId ExactQuotient(ValueId multiple, ValueId divisor) {
    const ValueId real_divisor = CastTo(divisor, DataType::kFloat32);
    const auto estimate = [&](ValueId rest) {
      const ValueId real = Apply(ops::kDiv, CastTo(rest, DataType::kFloat32), real_divisor);
      return CastTo(graph_.Emit(ops::kRound, NoAttributes{}, {real}), DataType::kInt64);
    };
    ValueId quotient = estimate(multiple);
    for (int step = 0; step < 2; ++step) {
      const ValueId rest = Apply(ops::kSub, multiple, Apply(ops::kMul, quotient, divisor));
      quotient = Apply(ops::kAdd, quotient, estimate(rest));
    }
    return quotient;
  }

  ValueId Apply(const OpDef& op, ValueId a, ValueId b) {
    return graph_.Emit(op, ops::Arithmetic{}, {a, b});
  }
  ValueId Test(const OpDef& op, ValueId a, ValueId b) {
    return graph_.Emit(op, NoAttributes{}, {a, b}, {{DataType::kBool}});
  }
  ValueId CastTo(ValueId id, DataType dtype) {
    return graph_.Emit(ops::kCast, NoAttributes{}, {id}, {{dtype}});
  }
  ValueId Integer(int64_t number) { return graph_.Constant({}, std::vector{number}); }

  Rewriter& graph_;
};

// Whether it holds sizes, constants or converted numbers that fit int32.
bool FitsInt32(const Rewriter& graph, ValueId id) {
  if (const Value& value = graph.value(id); value.is_constant()) {
    return std::ranges::all_of(value.values<int64_t>(), [](int64_t number) {
      return number >= -INT32_MAX && number <= INT32_MAX;
    });
  }
  if (graph.facts().FollowsFromSizes(id)) return true;
  const Node* cast = graph.Producer(id, &ops::kCast);
  return cast != nullptr && graph.type(cast->inputs[0]).dtype == DataType::kInt32;
}

}  // namespace

bool SpellOutInt64(Rewriter& graph, const Node& node) {
  if (!node.has_input(0) || graph.type(node.inputs[0]).dtype != DataType::kInt64) return false;
  const bool divides = node.op == &ops::kDiv || node.op == &ops::kFloorDiv;
  if (!divides && node.op != &ops::kPow && node.op != &ops::kSquare) return false;
  graph.Check(node);
  Int64Speller speller(graph);
  const ValueId x = node.inputs[0];
  const ValueId result = node.outputs[0];
  if (node.op == &ops::kSquare) return graph.Replace(result, speller.Power(x, 2));

  const ValueId y = node.inputs[1];
  if (divides) {
    if (FitsInt32(graph, x) && FitsInt32(graph, y)) return false;
    return graph.Replace(result, speller.Quotient(x, y, /*toward_zero=*/node.op == &ops::kDiv));
  }
  const auto exponents = graph.facts().integers(y);
  const int rank = graph.facts().rank(y);
  if (!exponents || exponents->size() != 1 || rank > std::max(graph.facts().rank(x), 0) ||
      (*exponents)[0] < 1) {
    Fail("a .tflite file can raise int64 only to one positive constant. Cast it to int32 first");
  }
  return graph.Replace(result, speller.Power(x, (*exponents)[0]));
}

}  // namespace octavo::tflite
