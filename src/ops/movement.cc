#include "ops/movement.h"

#include <span>
#include <vector>

#include "base/error.h"

namespace octavo::ops {

int64_t OneInteger(const Inference& types, size_t index, std::string_view role) {
  const std::vector<int64_t> integers = types.Integers(index, role);
  if (integers.size() != 1) Fail("{} has {} elements, but must have one", role, integers.size());
  return integers[0];
}

int64_t IntegerAt(const Operand& operand, int64_t index) {
  switch (operand.dtype()) {
    case DataType::kInt16:
      return reinterpret_cast<const int16_t*>(operand.data)[index];
    case DataType::kInt32:
      return reinterpret_cast<const int32_t*>(operand.data)[index];
    default:
      return reinterpret_cast<const int64_t*>(operand.data)[index];
  }
}

Shape InsertAxis(const Shape& shape, int axis, int64_t size) {
  Shape result = Axes(shape, 0, axis);
  result.push_back(size);
  for (const int64_t later : Axes(shape, axis, shape.rank())) result.push_back(later);
  return result;
}

Shape Axes(const Shape& shape, int begin, int end) {
  return Shape(std::span(shape.begin() + begin, shape.begin() + end));
}

}  // namespace octavo::ops
