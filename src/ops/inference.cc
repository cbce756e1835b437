#include "ops/inference.h"

#include "base/error.h"

namespace octavo {
namespace {

void Check(const Value& value, std::string_view role, const Expect& expect) {
  const TensorType& type = value.type;
  if (!expect.types.contains(type.dtype)) {
    Fail("{} {} has type {}, but must be {}", role, Quoted(value.name), ToString(type.dtype),
         ToString(expect.types));
  }
  if (expect.rank && type.shape.rank() != *expect.rank) {
    Fail("{} {} has shape {}, but must have rank {}", role, Quoted(value.name),
         ToString(type.shape), *expect.rank);
  }
  if (expect.scaled && kQuantized.contains(type.dtype) && type.quantization.empty()) {
    Fail("{} {} is {} but has no scale", role, Quoted(value.name), ToString(type.dtype));
  }
  if (!expect.per_channel && type.quantization.per_channel()) {
    Fail("{} {} has {} scales, but must have one", role, Quoted(value.name),
         type.quantization.scales.size());
  }
  if (expect.symmetric_int16 && type.dtype == DataType::kInt16 &&
      type.quantization.zero_point() != 0) {
    Fail("{} {} has zero point {}, but an int16 one must have 0", role, Quoted(value.name),
         type.quantization.zero_point());
  }
}

}  // namespace

const Value& Inference::Operand(size_t index, std::string_view role, const Expect& expect) const {
  if (!Has(index)) Fail("input {} ({}) is missing", index, role);
  const Value& value = graph_.values[node_.inputs[index]];
  Check(value, role, expect);
  return value;
}

Value& Inference::Result(size_t index) const {
  if (index >= output_count()) Fail("output {} is missing", index);
  return graph_.values[node_.outputs[index]];
}

const TensorType& Inference::Input(size_t index, std::string_view role,
                                   const Expect& expect) const {
  return Operand(index, role, expect).type;
}

const TensorType& Inference::State(size_t index, std::string_view role,
                                   const Expect& expect) const {
  const Value& value = Operand(index, role, expect);
  if (!value.is_state) Fail("{} {} must be a variable tensor", role, Quoted(value.name));
  return value.type;
}

const Value& Inference::Constant(size_t index, std::string_view role, const Expect& expect) const {
  const Value& value = Operand(index, role, expect);
  if (!value.is_constant()) {
    Fail("{} {} decides a shape, so it must be known before the run", role, Quoted(value.name));
  }
  return value;
}

std::vector<int64_t> Inference::Integers(size_t index, std::string_view role) const {
  const Value& value = Constant(index, role, {.types = kIndices});
  std::vector<int64_t> integers;
  Dispatch<kIndices>(value.type.dtype, [&]<class T>() {
    const auto values = value.values<T>();
    integers.assign(values.begin(), values.end());
  });
  return integers;
}

const TensorType& Inference::Declared(size_t index, const Expect& expect) const {
  Check(Result(index), "output", expect);
  return Result(index).type;
}

void Inference::SetOutput(size_t index, DataType dtype, const Shape& shape, bool per_channel) {
  Value& result = Result(index);
  Check(result, "output", {.types = dtype, .per_channel = per_channel});
  shape.count();
  result.type.shape = shape;
}

int ResolveAxis(int64_t axis, int rank) {
  if (axis < -rank || axis >= rank) Fail("axis {} is out of range for rank {}", axis, rank);
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

}  // namespace octavo
