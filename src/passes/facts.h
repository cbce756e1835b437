#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <vector>

#include "graph/graph.h"
#include "passes/size.h"

namespace octavo {

// What holds of a graph's tensors for every size of its inputs' open axes: their shapes, and the
// elements of the small integer tensors from which shapes are computed.
class Facts {
 public:
  // Paddings have two elements for each axis.
  static constexpr int64_t kMostElements = int64_t{2} * Shape::kMaxRank;

  // Knows the inputs and the constants.
  explicit Facts(Graph& graph);

  // Takes in the values that were added to the graph since the last call.
  void AddValues();
  // Takes in a value that has become a constant.
  void LearnConstant(ValueId id);
  // Works out what it can of a node's results, which is nothing if it finds the node flawed. True
  // if all their sizes are fixed and the operator has checked the node.
  bool Learn(const Node& node);

  // Null where unknown. The pointers stay valid.
  const Sizes* shape(ValueId id) const;
  const Sizes* elements(ValueId id) const;
  // -1 if unknown.
  int rank(ValueId id) const;
  // The elements, if they are all fixed.
  std::optional<std::vector<int64_t>> integers(ValueId id) const;

  // A size that is like no other.
  Size Unknown() { return {1, {++unknowns_}}; }
  // The same for an integer of either sign.
  Size UnknownInteger() { return {1, {-++unknowns_}}; }

  // The results' shapes as the operator infers them, with `stand_in` for every open size of its
  // operands. Nothing if it refuses those.
  std::optional<std::vector<Shape>> Probe(const Node& node, int64_t stand_in);

  const Graph& graph() const { return graph_; }

 private:
  struct Known {
    std::optional<Sizes> shape;
    std::optional<Sizes> elements;
  };

  Sizes DeclaredSizes(const Value& value);
  bool HasFixedOperands(const Node& node) const;
  void LearnElements(const Node& node);

  Graph& graph_;
  std::deque<Known> known_;
  int unknowns_ = 0;
};

// The two halves of Facts::Learn. Each gives one entry for each result, or none, or throws.
std::vector<Sizes> InferOpenShapes(Facts& facts, const Node& node);
std::vector<Sizes> InferElements(Facts& facts, const Node& node);

// Whether a SLICE or a STRIDED_SLICE surely takes all of this axis, in order.
bool TakesWholeAxis(const Facts& facts, const Node& node, int axis);

}  // namespace octavo
