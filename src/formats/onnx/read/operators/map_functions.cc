// Functions of floats and integers that are spelled in those that Octavo has.
#include <array>

#include "formats/onnx/read/importer.h"
#include "formats/onnx/read/steps.h"
#include "ops/elementwise/binary.h"
#include "ops/elementwise/curve.h"
#include "ops/elementwise/logic.h"
#include "ops/elementwise/rectifier.h"
#include "ops/elementwise/unary.h"
#include "ops/movement/gather.h"

namespace octavo::onnx {
namespace {

// Unlike exp(x) - 1, this keeps its digits near 0.
ValueId ExpMinusOne(Importer& node, ValueId x) {
  const ValueId below = node.Apply(ops::kElu, {node.Apply(ops::kNeg, {Magnitude(node, x)})});
  const ValueId above = node.Apply(ops::kNeg, {Times(node, node.Apply(ops::kExp, {x}), below)});
  return Choose(node, ops::kGreater, x, node.Float(0), above, below);
}

// The factor makes up for what the sum has rounded off.
ValueId LogOfOnePlus(Importer& node, ValueId x) {
  const ValueId one = node.Float(1);
  const ValueId sum = Plus(node, x, one);
  const ValueId kept = Minus(node, sum, one);
  const ValueId factor = Choose(node, ops::kEqual, x, kept, one, Over(node, x, kept));
  return Choose(node, ops::kEqual, sum, one, x, Times(node, node.Apply(ops::kLog, {sum}), factor));
}

ValueId Cosh(Importer& node, ValueId x) {
  // Its square overflows only where the result does.
  const ValueId root = node.Apply(ops::kExp, {Scaled(node, Magnitude(node, x), 0.5F)});
  const ValueId half = Times(node, Scaled(node, root, 0.5F), root);
  return Plus(node, half, Over(node, node.Float(0.25F), half));
}

ValueId Sinh(Importer& node, ValueId x) {
  return Times(node, node.Apply(ops::kTanh, {x}), Cosh(node, x));
}

ValueId Root(Importer& node, ValueId x) { return node.Apply(ops::kSqrt, {x}); }

ValueId Asin(Importer& node, ValueId x) {
  const ValueId one = node.Float(1);
  return node.Apply(ops::kAtan2,
                    {x, Root(node, Times(node, Minus(node, one, x), Plus(node, one, x)))});
}

ValueId Asinh(Importer& node, ValueId x) {
  const ValueId one = node.Float(1);
  const ValueId size = Magnitude(node, x);
  const ValueId inverse = Over(node, one, size);
  const ValueId rest = Over(
      node, size, Plus(node, inverse, Root(node, Plus(node, Times(node, inverse, inverse), one))));
  return Times(node, node.Apply(ops::kSign, {x}), LogOfOnePlus(node, Plus(node, size, rest)));
}

ValueId Acosh(Importer& node, ValueId x) {
  const ValueId excess = Minus(node, x, node.Float(1));
  return LogOfOnePlus(
      node, Plus(node, excess,
                 Times(node, Root(node, excess), Root(node, Plus(node, x, node.Float(1))))));
}

ValueId Atanh(Importer& node, ValueId x) {
  return Scaled(node,
                Minus(node, LogOfOnePlus(node, x), LogOfOnePlus(node, node.Apply(ops::kNeg, {x}))),
                0.5F);
}

ValueId Shrink(Importer& node, ValueId x) {
  const ValueId shift =
      Scaled(node, node.Apply(ops::kSign, {x}), node.attributes().Float("bias", 0));
  return Choose(node, ops::kGreater, Magnitude(node, x),
                node.Float(node.attributes().Float("lambd", 0.5F)), Minus(node, x, shift),
                node.Float(0));
}

template <ValueId (*kFunction)(Importer&, ValueId)>
void MapFunction(Importer& node) {
  const ValueId input = node.Input(0);
  if (node.TypeOf(input) != DataType::kFloat32)
    Refuse("tensors of type " + ToString(node.StoredTypeOf(input)));
  node.Finish(kFunction(node, input));
}

// In float32, values just above -1 would give an infinity.
void MapLogOfOnePlus(Importer& node) {
  if (node.StoredTypeOf(node.Input(0)) == ElementType::kFloat64) Refuse("tensors of type float64");
  MapFunction<LogOfOnePlus>(node);
}

void FinishGated(Importer& node, std::string_view gate) {
  node.Finish(Times(node, node.Delegate(gate, {node.Input(0)}), node.Input(1)));
}

void MapBitwiseNot(Importer& node) {
  const ValueId x = node.Input(0);
  node.Finish(node.Delegate("BitwiseXor", {x, CastTo(node, node.Integer(-1), node.TypeOf(x))}));
}

// In two halves, each by a power of two that an int64 holds. A negative amount shifts all bits out.
void MapBitShift(Importer& node) {
  const bool left = node.attributes().Choice("direction", {"LEFT", "RIGHT"}) == 0;
  std::vector<int64_t> powers = {1};
  while (powers.size() <= 32) powers.push_back(2 * powers.back());
  const ValueId all = node.Integer(64);
  ValueId amount = CastTo(node, node.Input(1), DataType::kInt64);
  amount = Choose(node, ops::kLess, amount, node.Integer(0), all,
                  node.Apply(ops::kMinimum, {amount, all}));
  const ValueId half = Over(node, amount, node.Integer(2));
  ValueId x = CastTo(node, node.Input(0), DataType::kInt64);
  for (const ValueId part : {half, Minus(node, amount, half)}) {
    const ValueId power = node.Step(ops::kGather, ops::Gather{}, {node.Integers(powers), part});
    x = left ? Times(node, x, power) : node.Apply(ops::kFloorDiv, {x, power});
  }
  node.Finish(CastTo(node, x, node.TypeOf(node.Input(0))));
}

}  // namespace

std::span<const Mapping> FunctionMappings() {
  static constexpr auto kMappings = std::to_array<Mapping>({
      {"Acosh", MapFunction<Acosh>},
      {"Asin", MapFunction<Asin>},
      {"Asinh", MapFunction<Asinh>},
      {"Atanh", MapFunction<Atanh>},
      {"BitShift", MapBitShift},
      {"BitwiseNot", MapBitwiseNot},
      {"Cosh", MapFunction<Cosh>},
      {"Expm1", MapFunction<ExpMinusOne>},
      {"GeGLU", [](Importer& node) { FinishGated(node, "Gelu"); }},
      {"Log1p", MapLogOfOnePlus},
      {"Shrink", MapFunction<Shrink>},
      {"Sinh", MapFunction<Sinh>},
      {"SwiGLU", [](Importer& node) { FinishGated(node, "Swish"); }},
  });
  return kMappings;
}

}  // namespace octavo::onnx
