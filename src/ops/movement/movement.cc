#include "ops/movement/movement.h"

#include <algorithm>
#include <span>
#include <vector>

#include "base/error.h"
#include "numerics/quantization.h"

namespace octavo::ops {

void MovesReference(const Node& node, const Call& call) {
  node.op->moves(node, call, [&](const Move& move) {
    const Result& result = call.Output(move.result);
    // Little-endian, so the first bytes are the same number in any narrower type.
    const int64_t zero = result.quantization().zero_point();
    Operand source = move.source == Move::kZero
                         ? Operand{result.type, reinterpret_cast<const std::byte*>(&zero)}
                         : call.Input(move.source);
    if (RescalesPart(node, *source.type, *result.type)) {
      const auto table = RescalingTable(source.quantization(), result.quantization());
      const auto rescaled = call.Scratch<uint8_t>(source.shape().count());
      std::ranges::transform(source.values<uint8_t>(), rescaled.begin(),
                             [&](uint8_t code) { return table[code]; });
      source.data = reinterpret_cast<const std::byte*>(rescaled.data());
    }
    const size_t size = SizeOf(result.dtype());
    if (!move.box.empty() && source.data + move.from * size != result.data + move.to * size)
      move.box.Run(source, move.from, result, move.to);
  });
}

std::array<uint8_t, 256> RescalingTable(const Quantization& from, const Quantization& to) {
  const float factor = from.scale() * (1 / to.scale());
  const float offset = static_cast<float>(-from.zero_point()) * factor;
  std::array<uint8_t, 256> table{};
  for (size_t stored = 0; stored < table.size(); ++stored) {
    const float real = static_cast<float>(stored) * factor + offset;
    table[stored] = static_cast<uint8_t>(QuantizeValue(real, 1, to.zero_point(), {0, 255}));
  }
  return table;
}

bool RescalesPart(const Node& node, const TensorType& part, const TensorType& result) {
  return node.op->family == Family::kJoin && part.dtype == DataType::kUint8 &&
         ScalesDiffer(part, result);
}

bool ScalesDiffer(const TensorType& a, const TensorType& b) {
  return kQuantized.contains(a.dtype) && !a.quantization.empty() && !b.quantization.empty() &&
         a.quantization != b.quantization;
}

const TensorType& OneValue(const Inference& types, size_t index, std::string_view role) {
  const TensorType& type = types.Input(index, role, {.types = types.Declared().dtype});
  if (types.HasRank(index) && !types.Allows(Same(Volume(types.sizes(index)), 1))) {
    Fail("{} has shape {}, but must have one element", role, ToString(types.sizes(index)));
  }
  if (ScalesDiffer(type, types.Declared())) {
    Fail("{} has another scale or zero point than the output", role);
  }
  return type;
}

Size OneInteger(const Inference& types, size_t index, std::string_view role) {
  const Sizes integers = types.Integers(index, role);
  if (integers.size() != 1) Fail("{} has {} elements, but must have one", role, integers.size());
  return integers[0];
}

int OneAxis(const Inference& types, size_t index, int64_t rank) {
  const Size axis = OneInteger(types, index, "axis");
  if (!axis.is_fixed()) throw Inference::Postponed();
  return ResolveAxis(axis.number(), rank);
}

int64_t IntegerAt(const Operand& operand, int64_t index) {
  switch (operand.dtype()) {
    case DataType::kInt16:
      return reinterpret_cast<const int16_t*>(operand.data)[index];
    case DataType::kInt32:
      return reinterpret_cast<const int32_t*>(operand.data)[index];
    case DataType::kInt64:
      return reinterpret_cast<const int64_t*>(operand.data)[index];
    default:
      Fail("an operand has type {}, but must be int16, int32 or int64", ToString(operand.dtype()));
  }
}

Shape Axes(const Shape& shape, int begin, int end) {
  return Shape(std::span(shape.begin() + begin, shape.begin() + end));
}

Shape AxesFrom(const Shape& shape, int begin) { return Axes(shape, begin, shape.rank()); }

Sizes Axes(const Sizes& sizes, int64_t begin, int64_t end) {
  return {sizes.begin() + begin, sizes.begin() + end};
}

Sizes AxesFrom(const Sizes& sizes, int64_t begin) { return Axes(sizes, begin, std::ssize(sizes)); }

Sizes Joined(Sizes outer, const Sizes& inner) {
  outer.insert(outer.end(), inner.begin(), inner.end());
  return outer;
}

Sizes InsertAxis(Sizes sizes, int axis, const Size& size) {
  sizes.insert(sizes.begin() + axis, size);
  return sizes;
}

Sizes RemoveAxis(Sizes sizes, int axis) {
  sizes.erase(sizes.begin() + axis);
  return sizes;
}

Sizes UnknownSizes(size_t rank) { return Sizes(rank, Size::Unknown()); }

}  // namespace octavo::ops
