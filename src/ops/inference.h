#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "graph/graph.h"
#include "ops/type_set.h"

namespace octavo {

struct Expect {
  std::optional<int> rank;
  TypeSet types = kAnyType;
  // An int8, uint8 or int16 operand must have a scale.
  bool scaled = false;
  // It may have a scale for each channel.
  bool per_channel = false;
  // An int16 operand must have zero point 0.
  bool symmetric_int16 = false;
};

// What an operator's `infer` sees: operands with their final shapes, and results to give shapes to.
// Whatever `infer` accepts must be safe for the reference and the kernels to run without checks.
class Inference {
 public:
  Inference(Graph& graph, const Node& node) : graph_(graph), node_(node) {}

  size_t input_count() const { return node_.inputs.size(); }
  size_t output_count() const { return node_.outputs.size(); }
  bool Has(size_t index) const { return node_.has_input(index); }
  Rounding rounding() const { return node_.rounding; }

  // Throws, calling the operand by its `role`, if it is missing or not as expected.
  const TensorType& Input(size_t index, std::string_view role, const Expect& expect = {}) const;
  // The same, for an operand that the operator changes in place.
  const TensorType& State(size_t index, std::string_view role, const Expect& expect = {}) const;
  // The same, with the data, for one of OpDef::planning_operands.
  const Value& Constant(size_t index, std::string_view role, const Expect& expect = {}) const;
  // The elements of such an operand of type int32 or int64.
  std::vector<int64_t> Integers(size_t index, std::string_view role) const;

  // The element type and quantization that the model declares for a result.
  const TensorType& Declared(size_t index = 0, const Expect& expect = {}) const;
  // Throws if the model declares another element type, or if the shape is past the limits.
  void SetOutput(size_t index, DataType dtype, const Shape& shape, bool per_channel = false);

 private:
  const Value& Operand(size_t index, std::string_view role, const Expect& expect) const;
  Value& Result(size_t index) const;

  Graph& graph_;
  const Node& node_;
};

// An axis counted from the front, given one that may count from the back. Throws if out of range.
int ResolveAxis(int64_t axis, int rank);

}  // namespace octavo
