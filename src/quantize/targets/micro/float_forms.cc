#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>
#include <vector>

#include "formats/tflite/legalize/legalize.h"
#include "formats/tflite/legalize/legalize_padding.h"
#include "ops/elementwise/arithmetic.h"
#include "ops/elementwise/binary.h"
#include "ops/elementwise/curve.h"
#include "ops/elementwise/logic.h"
#include "ops/elementwise/unary.h"
#include "ops/kinds.h"
#include "ops/layers/batch_matmul.h"
#include "ops/layers/fully_connected.h"
#include "ops/layers/interpolation.h"
#include "ops/layers/pool.h"
#include "ops/movement/pad.h"
#include "ops/movement/repeat.h"
#include "ops/movement/slice.h"
#include "ops/reduction/normalization.h"
#include "ops/reduction/reduction.h"
#include "passes/fuse.h"
#include "passes/specialize.h"
#include "quantize/calibrate/prepare.h"
#include "quantize/targets/micro/forms.h"
#include "quantize/targets/support.h"

namespace octavo::quantize::micro {
namespace {

// Empty unless the operand is a float constant.
std::vector<float> FloatOperand(const Rewriter& graph, const Node& node, size_t slot) {
  if (!node.has_input(slot)) return {};
  const Value& value = graph.value(node.inputs[slot]);
  if (!value.is_constant() || value.type.dtype != DataType::kFloat32) return {};
  return {value.values<float>().begin(), value.values<float>().end()};
}

// A variance in int8 cannot serve rows of different sizes, and L2_NORMALIZATION holds its sum in 32
// bits. One more element in each row stands for epsilon.
bool SpellOutLayerNorm(Rewriter& graph, const Node& node) {
  ValueId x = node.inputs[0];
  const Shape shape = graph.type(x).shape;
  const int rank = shape.rank();
  const float root = std::sqrt(static_cast<float>(shape.back()));
  const ValueId mean =
      graph.Emit(ops::kMean, ops::Reduction{.keep_dims = true}, {x, graph.Indices({rank - 1})});
  x = graph.Emit(ops::kSub, ops::Arithmetic{}, {x, mean});

  std::vector<int32_t> margins(2 * static_cast<size_t>(rank));
  margins.back() = 1;
  const float floor = root * std::sqrt(node.get<ops::Normalization>().epsilon);
  x = graph.Emit(ops::kPadV2, NoAttributes{},
                 {x, graph.Constant({rank, 2}, margins), graph.Constant({}, std::vector{floor})});
  x = graph.Emit(ops::kL2Normalization, NoAttributes{}, {x});
  x = graph.Emit(
      ops::kSlice, NoAttributes{},
      {x, graph.Indices(std::vector<int32_t>(rank)), graph.Indices({shape.begin(), shape.end()})});

  ValueId factor = graph.Constant({}, std::vector{root});
  if (node.has_input(1))
    factor = graph.Emit(ops::kMul, ops::Arithmetic{}, {node.inputs[1], factor});
  x = graph.Emit(ops::kMul, ops::Arithmetic{}, {x, factor});
  if (node.has_input(2)) x = graph.Emit(ops::kAdd, ops::Arithmetic{}, {x, node.inputs[2]});
  return graph.Replace(node.outputs[0], x);
}

// A dense layer takes over the factors and offsets that follow a norm, which saves two roundings.
bool AbsorbAffineOperand(Rewriter& graph, const Node& node) {
  const Node* before = graph.Producer(node.inputs[0]);
  if (before == nullptr || (before->op != &ops::kAdd && before->op != &ops::kMul) ||
      *FusedActivation(*before) != ops::Activation::kNone) {
    return false;
  }
  const Node* scaling =
      before->op == &ops::kAdd ? graph.Producer(before->inputs[0], &ops::kMul) : before;
  const Node* cut = scaling != nullptr ? graph.Producer(scaling->inputs[0], &ops::kSlice) : nullptr;
  if (cut == nullptr || graph.Producer(cut->inputs[0], &ops::kL2Normalization) == nullptr)
    return false;

  const std::vector<float> terms = FloatOperand(graph, *before, 1);
  std::vector<float> weights = FloatOperand(graph, node, kWeightsSlot);
  std::vector<float> bias = FloatOperand(graph, node, kBiasSlot);
  const Shape shape = graph.type(node.inputs[kWeightsSlot]).shape;
  const Shape rows = graph.type(before->inputs[0]).shape;
  const bool along_depth =
      terms.size() == 1 || (std::ssize(terms) == shape.back() &&
                            graph.type(before->inputs[1]).shape.back() == shape.back());
  if (weights.empty() || bias.empty() || !along_depth || rows.back() != shape.back() ||
      rows != graph.type(node.inputs[0]).shape) {
    return false;
  }
  for (size_t i = 0; i < weights.size(); ++i) {
    const float term = terms[i % terms.size()];
    if (before->op == &ops::kMul) {
      weights[i] *= term;
    } else {
      bias[i / shape.back()] += weights[i] * term;
    }
  }
  Node changed = node;
  changed.inputs = {before->inputs[0], graph.Constant(shape, std::move(weights)),
                    graph.Vector(std::move(bias))};
  return graph.Replace(node, changed);
}

// The operand of the square root that a divisor is, apart from its guards against zero.
ValueId Radicand(const Rewriter& graph, ValueId divisor) {
  constexpr float kLargestGuard = 1e-6F;
  const Node* node = graph.Producer(divisor);
  if (node == nullptr) return kAbsent;
  if (node->op == &ops::kSqrt) return node->inputs[0];
  if (node->op == &ops::kMaximum &&
      OnlyValue(graph.value(node->inputs[1])).value_or(1) <= kLargestGuard)
    return Radicand(graph, node->inputs[0]);
  if (node->op != &ops::kSelectV2) return kAbsent;
  const Node* test = graph.Producer(node->inputs[0], &ops::kEqual);
  const bool guards = test != nullptr && test->inputs[0] == node->inputs[2] &&
                      OnlyValue(graph.value(test->inputs[1])) == 0.0F;
  return guards ? Radicand(graph, node->inputs[2]) : kAbsent;
}

bool SumsSquaresOfRows(const Rewriter& graph, ValueId sums, ValueId x) {
  const Node* sum = graph.Producer(sums, &ops::kSum);
  const Node* square = sum != nullptr ? graph.Producer(sum->inputs[0], &ops::kMul) : nullptr;
  Shape rows = graph.type(x).shape;
  if (square == nullptr || square->inputs != std::vector{x, x} || rows.rank() == 0) return false;
  rows[rows.rank() - 1] = 1;
  return graph.type(sums).shape == rows && sum->get<ops::Reduction>().keep_dims;
}

// Nothing in x / |x| is outside -1..1, though its parts may be too far apart for integers.
bool NormalizeLength(Rewriter& graph, const Node& node) {
  const ValueId x = node.inputs[0];
  const Node* stretch = graph.Producer(node.inputs[1], &ops::kBroadcastTo);
  const ValueId radicand =
      Radicand(graph, stretch != nullptr ? stretch->inputs[0] : node.inputs[1]);
  return radicand != kAbsent && SumsSquaresOfRows(graph, radicand, x) &&
         graph.type(x).shape == graph.type(node.outputs[0]).shape &&
         *FusedActivation(node) == ops::Activation::kNone &&
         graph.Replace(node.outputs[0], graph.Emit(ops::kL2Normalization, NoAttributes{}, {x}));
}

bool SpellOutDivision(Rewriter& graph, const Node& node) {
  std::vector<float> divisors = FloatOperand(graph, node, 1);
  ValueId inverse = kAbsent;
  if (const Node* root = graph.Producer(node.inputs[1], &ops::kSqrt)) {
    inverse = graph.Emit(ops::kRsqrt, NoAttributes{}, root->inputs);
  } else {
    for (float& divisor : divisors) divisor = 1 / divisor;
    const auto is_finite = [](float number) { return std::isfinite(number); };
    if (divisors.empty() || !std::ranges::all_of(divisors, is_finite)) return false;
    inverse = graph.Constant(graph.type(node.inputs[1]).shape, std::move(divisors));
  }
  return graph.Replace(node.outputs[0],
                       graph.Emit(ops::kMul, node.attributes, {node.inputs[0], inverse}));
}

bool SpellOutFloat(Rewriter& graph, const Node& node) {
  if (graph.type(node.outputs[0]).dtype != DataType::kFloat32) return false;
  const ValueId x = node.inputs[0];
  if (node.op == &ops::kLayerNorm) return SpellOutLayerNorm(graph, node);
  if (node.op == &ops::kFullyConnected) return AbsorbAffineOperand(graph, node);
  if (node.op == &ops::kDiv) return NormalizeLength(graph, node) || SpellOutDivision(graph, node);
  if (node.op == &ops::kNeg || node.op == &ops::kSquare) {
    const ValueId factor = node.op == &ops::kNeg ? graph.Constant({}, std::vector{-1.0F}) : x;
    return graph.Replace(node.outputs[0], graph.Emit(ops::kMul, ops::Arithmetic{}, {x, factor}));
  }
  // A clip with one bound has the largest float for the other.
  if ((node.op == &ops::kMinimum || node.op == &ops::kMaximum) &&
      graph.type(x).shape == graph.type(node.outputs[0]).shape) {
    const float bound = OnlyValue(graph.value(node.inputs[1])).value_or(0);
    return (node.op == &ops::kMinimum ? bound : -bound) >= std::numeric_limits<float>::max() &&
           graph.Replace(node.outputs[0], x);
  }
  // The writer would spell these out in float.
  if (node.op == &ops::kAveragePool2D && tflite::HasExplicitPadding(node))
    return tflite::SpellOutPadding(graph, node);
  return SpellOutSumOrPower(graph, node);
}

}  // namespace

void UseFloatForms(Graph& graph, uint64_t max_memory) {
  RewriteRepeatedly(graph, &SpellOutFloat);
  if (std::ranges::count(graph.nodes, &ops::kInterpolate, &Node::op) > 0) {
    graph = tflite::Legalize({.graphs = {graph}}).graphs[0];
  }
  // What is spelled out may divide by values that follow from the shapes.
  CheckAndFold(graph, max_memory);
  RewriteRepeatedly(graph, &SpellOutFloat);
  graph = Prepare(std::move(graph), {}, max_memory);
}

}  // namespace octavo::quantize::micro
