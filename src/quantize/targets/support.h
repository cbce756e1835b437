#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "graph/module.h"
#include "octavo/inspect.h"
#include "passes/rewriter.h"

// What the descriptions of targets share.
namespace octavo::quantize {

// Why a runtime does not simply run a node.
struct Objection {
  TargetFinding::Kind kind = TargetFinding::Kind::kRefused;
  std::string reason;
};
using Objections = std::optional<Objection> (*)(const Graph& graph, const Node& node);

// Adds one for each node, of any graph, that meets with an objection.
void AddFindings(const Module& file, Objections object, TargetReport& report);

// What a .tflite file calls the operator, even if Octavo lacks it.
std::string_view NameInFile(const Node& node);
// The tensor whose type a node computes in.
const TensorType& ComputedType(const Graph& graph, const Node& node);

// The base of a check of one node of a file, whose operands and results may be missing.
class NodeCheck {
 public:
  NodeCheck(const Graph& graph, const Node& node)
      : graph_(graph), node_(node), type_(ComputedType(graph, node)) {}

 protected:
  const Value& Operand(size_t slot) const;
  const TensorType& Result() const;

  const Graph& graph_;
  const Node& node_;
  const TensorType& type_;
};

// The most axes that any of its tensors has.
int HighestRank(const Graph& graph, const Node& node);
// The one value of a float32 constant.
std::optional<float> OnlyValue(const Value& value);

// Whether any node gives a quantized result.
bool HasScaledActivations(const Graph& graph);

// Applies the rule, also to the nodes that it makes, and declares all shapes.
void RewriteRepeatedly(Graph& graph, Rewriter::Rule rule);

// Gives a layer with int4 weights the same ones as int8.
bool UnpackWeights(Rewriter& graph, const Node& node);

// For a node that sums any number of operands, or raises one to a simple constant power.
bool SpellOutSumOrPower(Rewriter& graph, const Node& node);

}  // namespace octavo::quantize
