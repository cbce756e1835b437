#pragma once

#include <any>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/bytes.h"
#include "numerics/quantization.h"
#include "octavo/tensor.h"

namespace octavo {

struct Graph;
struct OpDef;

// An index into Graph::values.
using ValueId = int32_t;
// Stands for an optional operand that is left out.
inline constexpr ValueId kAbsent = -1;

struct TensorType {
  DataType dtype = DataType::kFloat32;
  Shape shape;
  Quantization quantization;

  size_t byte_size() const { return static_cast<size_t>(shape.count()) * SizeOf(dtype); }
};

// A tensor: a graph input, a constant, recurrent state or the result of one node.
struct Value {
  std::string name;
  // Its shape has Shape::kOpen for each size that only a run knows. A result's shape is only what
  // the file claims, until it is inferred.
  TensorType type;
  // A constant's elements, aligned for their type.
  std::optional<SharedBytes> data;
  // Is changed in place by the node that reads it, and lasts between runs.
  bool is_state = false;
  // Even the number of axes is left open. `type.shape` is then a scalar's.
  bool open_rank = false;
  // What the file calls each axis, such as "batch".
  std::vector<std::string> axis_names;
  // What to describe, time or write where an open size must be a number. Nothing is learned from
  // it.
  Shape default_sizes;
  // What state starts as, if not as real zeros.
  std::optional<SharedBytes> first_state;

  bool is_constant() const { return data.has_value(); }
  bool is_open(int axis) const {
    return axis < type.shape.rank() && type.shape[axis] == Shape::kOpen;
  }
  bool has_fixed_shape() const;
  // The shape with `default_sizes`, or else 1, for its open sizes.
  Shape DefaultShape() const;

  template <class T>
  std::span<const T> values() const {
    return TensorView{type.dtype, type.shape, data.value().data()}.values<T>();
  }
};

struct Node {
  const OpDef* op = nullptr;
  // The attribute struct that `op` was defined with.
  std::any attributes;
  std::vector<ValueId> inputs;
  std::vector<ValueId> outputs;
  // For messages: what the file calls this kind of operator, and its position there if it has one.
  std::string op_name;
  std::optional<int> file_index;
  // The node's own name, in formats that have one.
  std::string name;
  Rounding rounding = Rounding::kFixedPoint;
  // The branches or the body of a control operator. Each reads nothing but its own inputs.
  std::vector<std::shared_ptr<const Graph>> bodies;

  template <class Attributes>
  const Attributes& get() const {
    return std::any_cast<const Attributes&>(attributes);
  }
  bool has_input(size_t index) const { return index < inputs.size() && inputs[index] != kAbsent; }
};

// Every node comes after those whose results it reads.
struct Graph {
  std::string name;
  std::vector<Value> values;
  std::vector<Node> nodes;
  std::vector<ValueId> inputs;
  std::vector<ValueId> outputs;

  // Invalidates references into `values`.
  ValueId Add(Value value);
};

// A node without a name of its own goes by that of its first result.
std::string NodeName(const Graph& graph, const Node& node);
// For example: node 3 "conv/Relu" (CONV_2D)
std::string Describe(const Graph& graph, const Node& node);
// For example: int8 [1, 8, 8, 3]
std::string Describe(const TensorType& type);

TensorInfo InfoOf(const Value& value);

// How many node inputs and graph outputs read each value.
std::vector<int> CountReaders(const Graph& graph);
// The index of the node that computes each value, or -1.
std::vector<int> FindProducers(const Graph& graph);

}  // namespace octavo
