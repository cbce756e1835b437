#include "passes/composer.h"

#include "base/format.h"
#include "ops/elementwise/arithmetic.h"
#include "ops/movement/reshape.h"
#include "ops/movement/slice.h"

namespace octavo {

void Composer::StandFor(std::string name, const Node& node) {
  stem_ = std::move(name);
  set_origin({node.name, node.file_index});
}

ValueId Composer::Add(Value value) {
  if (value.name.empty()) value.name = Format("{}/{}", stem_, graph_.values.size());
  return Editor::Add(std::move(value));
}

ValueId Composer::Step(const OpDef& op, std::any attributes, std::vector<ValueId> operands,
                       std::optional<DataType> dtype) {
  const ValueId result =
      Add({.type = {dtype.value_or(type(operands[0]).dtype)}, .open_rank = true});
  Emit(MakeNode(op, std::move(attributes), std::move(operands), {result}));
  return result;
}

ValueId Composer::Plus(ValueId a, ValueId b) { return Step(ops::kAdd, ops::Arithmetic{}, {a, b}); }
ValueId Composer::Minus(ValueId a, ValueId b) { return Step(ops::kSub, ops::Arithmetic{}, {a, b}); }
ValueId Composer::Times(ValueId a, ValueId b) { return Step(ops::kMul, ops::Arithmetic{}, {a, b}); }

ValueId Composer::Reshaped(ValueId id, const Shape& shape) {
  return Step(ops::kReshape, ops::Reshape{}, {id, Indices({shape.begin(), shape.end()})});
}

ValueId Composer::Columns(ValueId id, int rank, int64_t first, int64_t count) {
  std::vector<int32_t> begins(rank);
  std::vector<int32_t> sizes(rank, -1);
  begins.back() = static_cast<int32_t>(first);
  sizes.back() = static_cast<int32_t>(count);
  return Apply(ops::kSlice, {id, Indices(begins), Indices(sizes)});
}

}  // namespace octavo
