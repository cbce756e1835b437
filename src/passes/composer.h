#pragma once

#include <any>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "graph/editor.h"
#include "ops/op.h"

namespace octavo {

// Spells one operator in others. The shapes of what it adds are left to InferShapes.
class Composer : public Editor {
 public:
  using Editor::Editor;

  // New values and nodes go by this name from now on.
  void StandFor(std::string name, const Node& node);
  ValueId Add(Value value) override;

  // The result has the type of the first operand by default.
  ValueId Step(const OpDef& op, std::any attributes, std::vector<ValueId> operands,
               std::optional<DataType> dtype = {});
  ValueId Apply(const OpDef& op, std::vector<ValueId> operands,
                std::optional<DataType> dtype = {}) {
    return Step(op, NoAttributes{}, std::move(operands), dtype);
  }

  ValueId Float(float number) { return Constant<float>({}, {number}); }
  ValueId Plus(ValueId a, ValueId b);
  ValueId Minus(ValueId a, ValueId b);
  ValueId Times(ValueId a, ValueId b);
  ValueId Reshaped(ValueId id, const Shape& shape);
  // A stretch of the last of `rank` axes.
  ValueId Columns(ValueId id, int rank, int64_t first, int64_t count);

 private:
  std::string stem_;
};

}  // namespace octavo
