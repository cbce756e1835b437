#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "ops/movement/strided_copy.h"
#include "ops/op.h"

// What the operators that only move elements have in common.
namespace octavo::ops {

// The axis that an operator joins, parts or adds. It may count from the back.
struct AlongAxis {
  int64_t axis = 0;

  AttributeParts Parts() { return {.axis = &axis}; }
  AttributeKey Key() const { return {axis}; }
};

constexpr OpDef Movement(std::string_view name, uint32_t planning_operands = 0,
                         uint32_t moved_operands = Operands(0), size_t results = 1) {
  return {.name = name,
          .types = kAnyType,
          .scales = ScaleRule::kShared,
          .planning_operands = planning_operands,
          .moved_operands = moved_operands,
          .results = results};
}

// Carries out OpDef::moves.
void MovesReference(const Node& node, const Call& call);

// Completes an operator that only copies boxes of elements.
template <class Attributes, void (*kInfer)(const Attributes&, Inference&),
          void (*kMoves)(const Attributes&, const Call&, MoveVisitor)>
constexpr OpDef DefineMover(OpDef op) {
  op = DefineTypes<Attributes, kInfer>(op);
  op.moves = [](const Node& node, const Call& call, MoveVisitor visit) {
    kMoves(node.get<Attributes>(), call, visit);
  };
  op.reference = MovesReference;
  return op;
}

// What a uint8 part of a join becomes at the result's scale.
std::array<uint8_t, 256> RescalingTable(const Quantization& from, const Quantization& to);
// Whether a node's moves from this operand need that.
bool RescalesPart(const Node& node, const TensorType& part, const TensorType& result);

// Whether both are quantized, and not alike.
bool ScalesDiffer(const TensorType& a, const TensorType& b);

// The type of an operand with one element, which is of the result's type and scale.
const TensorType& OneValue(const Inference& types, size_t index, std::string_view role);

// The only element of a planning operand of type int32 or int64.
Size OneInteger(const Inference& types, size_t index, std::string_view role);
// The same for an axis among `rank`, counted from the front. It postpones unless that is a number.
int OneAxis(const Inference& types, size_t index, int64_t rank);

// An element of an operand of type int16, int32 or int64. Throws for any other.
int64_t IntegerAt(const Operand& operand, int64_t index);

// The sizes of the axes from `begin` up to `end`.
Shape Axes(const Shape& shape, int begin, int end);
Shape AxesFrom(const Shape& shape, int begin);
Sizes Axes(const Sizes& sizes, int64_t begin, int64_t end);
Sizes AxesFrom(const Sizes& sizes, int64_t begin);
Sizes Joined(Sizes outer, const Sizes& inner);
Sizes InsertAxis(Sizes sizes, int axis, const Size& size);
Sizes RemoveAxis(Sizes sizes, int axis);
Sizes UnknownSizes(size_t rank);

}  // namespace octavo::ops
