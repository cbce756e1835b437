#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "graph/graph.h"

// The parts of a GraphDef file, as they are stored. All text points into the file.
namespace octavo::graphdef {

// A node's attributes. Files may leave out those that have their default value.
class Attributes {
 public:
  void Add(std::string_view name, std::string_view value) { stored_.emplace_back(name, value); }

  int64_t Integer(std::string_view name, int64_t fallback) const;
  float Float(std::string_view name, float fallback) const;
  bool Flag(std::string_view name, bool fallback = false) const;
  std::string_view Text(std::string_view name, std::string_view fallback = {}) const;
  std::vector<int64_t> Integers(std::string_view name, std::vector<int64_t> fallback = {}) const;
  // quint8, qint8, qint16 and qint32 are the plain integer types.
  DataType Type(std::string_view name, DataType fallback) const;
  // With Shape::kOpen for unknown sizes. Nothing if even the rank is unknown.
  std::optional<Shape> Sizes(std::string_view name) const;
  // A constant, without a name. Its data is part of `file` where possible. Whatever has to be
  // spelled out in new memory is taken from `bytes_left`.
  Value Tensor(std::string_view name, const SharedBytes& file, uint64_t& bytes_left) const;

 private:
  template <class Result, class Read>
  Result Get(std::string_view name, uint32_t number, Result fallback, const Read& read) const;

  std::vector<std::pair<std::string_view, std::string_view>> stored_;
};

// One result of a node.
struct Port {
  std::string_view node;
  size_t index = 0;
};

struct NodeDef {
  std::string_view name;
  std::string_view op;
  std::vector<Port> inputs;
  // The nodes that only have to run first.
  std::vector<std::string_view> control_inputs;
  Attributes attributes;
};

struct GraphDef {
  std::vector<NodeDef> nodes;
  // Grows with the TensorFlow release that wrote the file.
  int64_t producer = 0;
};

GraphDef ParseGraphDef(const SharedBytes& file);

}  // namespace octavo::graphdef
