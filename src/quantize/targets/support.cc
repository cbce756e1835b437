#include "quantize/targets/support.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "graph/bodies.h"
#include "ops/elementwise/arithmetic.h"
#include "ops/elementwise/binary.h"
#include "ops/elementwise/curve.h"
#include "ops/evaluate.h"
#include "ops/kinds.h"
#include "ops/unsupported.h"
#include "passes/fuse.h"

namespace octavo::quantize {

void AddFindings(const Module& file, Objections object, TargetReport& report) {
  for (const Graph& outer : file.graphs) {
    ForEachGraph(outer, [&](const Graph& graph) {
      for (const Node& node : graph.nodes) {
        const std::optional<Objection> found = object(graph, node);
        if (!found) continue;
        report.findings.push_back(
            {found->kind, NodeName(graph, node), std::string(NameInFile(node)), found->reason});
      }
    });
  }
}

std::string_view NameInFile(const Node& node) {
  return node.op == &ops::kUnsupported || node.op == &ops::kUnreachable ? node.op_name
                                                                        : node.op->name;
}

const TensorType& ComputedType(const Graph& graph, const Node& node) {
  static const TensorType none;
  if (node.op->scales == ScaleRule::kShared && !node.outputs.empty())
    return graph.values[node.outputs[0]].type;
  const size_t slot = node.has_input(DataSlot(node)) ? DataSlot(node) : 0;
  return node.has_input(slot) ? graph.values[node.inputs[slot]].type : none;
}

const Value& NodeCheck::Operand(size_t slot) const {
  static const Value missing;
  return node_.has_input(slot) ? graph_.values[node_.inputs[slot]] : missing;
}

const TensorType& NodeCheck::Result() const {
  return node_.outputs.empty() ? type_ : graph_.values[node_.outputs[0]].type;
}

int HighestRank(const Graph& graph, const Node& node) {
  int rank = 0;
  for (const std::vector<ValueId>* ids : {&node.inputs, &node.outputs}) {
    for (const ValueId id : *ids) {
      if (id != kAbsent) rank = std::max(rank, graph.values[id].type.shape.rank());
    }
  }
  return rank;
}

std::optional<float> OnlyValue(const Value& value) {
  if (!value.is_constant() || value.type.dtype != DataType::kFloat32 ||
      value.type.shape.count() != 1) {
    return std::nullopt;
  }
  return value.values<float>()[0];
}

bool HasScaledActivations(const Graph& graph) {
  return std::ranges::any_of(graph.nodes, [&](const Node& node) {
    return !node.outputs.empty() && IsScaled(graph.values[node.outputs[0]].type);
  });
}

void RewriteRepeatedly(Graph& graph, Rewriter::Rule rule) {
  constexpr int kMostRounds = 4;
  bool changed = true;
  for (int round = 0; round < kMostRounds && changed; ++round) {
    changed = false;
    Rewriter::Run(graph, [&](Rewriter& rewriter, const Node& node) {
      const bool replaced =
          InContext([&] { return Describe(graph, node); }, [&] { return rule(rewriter, node); });
      changed = changed || replaced;
      return replaced;
    });
    InferShapes(graph);
  }
}

bool UnpackWeights(Rewriter& graph, const Node& node) {
  Value weights = graph.value(node.inputs[kWeightsSlot]);
  if (!std::exchange(weights.type.quantization.four_bit, false)) return false;
  Node changed = node;
  changed.inputs[kWeightsSlot] = graph.Add(std::move(weights));
  return graph.Replace(node, changed);
}

bool SpellOutSumOrPower(Rewriter& graph, const Node& node) {
  const ValueId result = node.outputs[0];
  const ValueId x = node.inputs[0];
  if (node.op == &ops::kAddN) {
    ValueId sum = x;
    for (const ValueId id : std::span(node.inputs).subspan(1))
      sum = graph.Emit(ops::kAdd, ops::Arithmetic{}, {sum, id});
    return graph.Replace(result, sum);
  }
  if (node.op != &ops::kPow || graph.type(x).dtype != DataType::kFloat32 ||
      graph.facts().rank(x) != graph.facts().rank(result)) {
    return false;
  }
  const float power = OnlyValue(graph.value(node.inputs[1])).value_or(0);
  if (power == 0.5F || power == -0.5F) {
    return graph.Replace(result,
                         graph.Emit(power > 0 ? ops::kSqrt : ops::kRsqrt, NoAttributes{}, {x}));
  }
  if (power != 1 && power != 2 && power != 3 && power != 4) return false;
  ValueId product = x;
  for (int factors = 1; factors < static_cast<int>(power); ++factors)
    product = graph.Emit(ops::kMul, ops::Arithmetic{}, {product, x});
  return graph.Replace(result, product);
}

}  // namespace octavo::quantize
