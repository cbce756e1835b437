#include "passes/recurrent.h"

#include <algorithm>
#include <array>
#include <iterator>
#include <tuple>

#include "base/error.h"
#include "ops/control/variable.h"
#include "ops/elementwise/arithmetic.h"
#include "ops/evaluate.h"
#include "ops/facts.h"
#include "ops/layers/fully_connected.h"
#include "ops/movement/concatenation.h"
#include "ops/movement/movement.h"
#include "ops/recurrent/lstm_cell.h"
#include "ops/recurrent/recurrence.h"
#include "ops/recurrent/svdf.h"
#include "ops/reduction/reduction.h"
#include "passes/composer.h"

namespace octavo {
namespace {

namespace lstm_cell = ops::lstm_cell;

bool SpellOutEach(Graph& graph, const OpDef& op, FunctionRef<bool(Composer&, const Node&)> spell) {
  if (std::ranges::count(graph.nodes, &op, &Node::op) == 0) return false;
  bool changed = false;
  Composer composer(graph);
  composer.Rebuild([&](const Node& node) {
    if (node.op != &op) return false;
    try {
      InferNode(graph, node);
    } catch (const Error&) {
      return false;  // Compiling reports it.
    }
    composer.StandFor(NodeName(graph, node), node);
    const bool spelled =
        composer.type(node.inputs[0]).dtype == DataType::kFloat32 && spell(composer, node);
    changed = changed || spelled;
    return spelled;
  });
  if (changed) InferShapes(graph);
  return changed;
}

bool IsPlainLstm(const Composer& graph, const Node& node) {
  const auto is_usable = [&](size_t slot) {
    if (!node.has_input(slot) || !graph.value(node.inputs[slot]).is_constant()) return false;
    const TensorType& type = graph.type(node.inputs[slot]);
    return type.dtype == DataType::kFloat32 ||
           (type.dtype == DataType::kInt8 && type.quantization.zero_point() == 0);
  };
  for (size_t gate = 0; gate < lstm_cell::kGateCount; ++gate) {
    if (!is_usable(lstm_cell::InputWeights(gate)) ||
        !is_usable(lstm_cell::RecurrentWeights(gate)) || !is_usable(lstm_cell::GateBias(gate)) ||
        node.has_input(lstm_cell::Peephole(gate)) || node.has_input(lstm_cell::NormWeights(gate))) {
      return false;
    }
  }
  const Shape& state = graph.type(node.inputs[lstm_cell::kOutputState]).shape;
  return node.get<ops::Lstm>().tanh && !node.has_input(lstm_cell::kProjection) &&
         state.rank() == 2 && state == graph.type(node.inputs[lstm_cell::kCellState]).shape &&
         state[1] == graph.type(node.inputs[lstm_cell::GateBias(0)]).shape[0] &&
         graph.type(node.inputs[lstm_cell::InputWeights(0)]).shape.count() > 0;
}

// One operand of all four gates, in RECURRENCE's order.
ValueId JoinGates(Composer& graph, const Node& node, size_t (*slot_of)(size_t)) {
  TensorType type = graph.type(node.inputs[slot_of(0)]);
  const int64_t cells = type.shape[0];
  type.shape[0] *= lstm_cell::kGateCount;
  type.quantization = {};
  std::vector<std::byte> bytes;
  for (const size_t gate : {lstm_cell::kInputGate, lstm_cell::kOutputGate, lstm_cell::kForgetGate,
                            lstm_cell::kCandidateGate}) {
    const Value& part = graph.value(node.inputs[slot_of(gate)]);
    std::ranges::copy(part.data.value().span(), std::back_inserter(bytes));
    if (type.dtype == DataType::kFloat32) continue;
    std::vector<float>& scales = type.quantization.scales;
    scales.resize(scales.size() + cells, part.type.quantization.scale());
  }
  type.quantization.zero_points.resize(type.quantization.scales.size());
  return graph.Add({.type = type, .data = SharedBytes(std::move(bytes))});
}

bool SpellOutLstm(Composer& graph, const Node& node, LstmState state) {
  if (!IsPlainLstm(graph, node)) return false;
  const auto& lstm = node.get<ops::Lstm>();
  ops::Recurrence layer{.cell = ops::Recurrence::Cell::kLstm,
                        .batch_first = !lstm.time_major,
                        .cell_limit = lstm.cell_clip};
  layer.curves[0].kind = ops::GateCurve::Kind::kLogistic;
  Node general = MakeNode(ops::kRecurrence, layer,
                          {node.inputs[0], JoinGates(graph, node, lstm_cell::InputWeights),
                           JoinGates(graph, node, lstm_cell::RecurrentWeights),
                           JoinGates(graph, node, lstm_cell::GateBias), kAbsent, kAbsent},
                          node.outputs);
  general.op_name = node.op_name;
  const std::array variables = {node.inputs[lstm_cell::kOutputState],
                                node.inputs[lstm_cell::kCellState]};
  for (const ValueId variable : variables) {
    if (state == LstmState::kKept)
      general.inputs.push_back(graph.Apply(ops::kReadVariable, {variable}));
    general.outputs.push_back(graph.Add({.open_rank = true}));
  }
  graph.Emit(general);
  for (size_t index = 0; index < variables.size() && state == LstmState::kKept; ++index) {
    graph.Emit(MakeNode(ops::kAssignVariable, NoAttributes{},
                        {variables[index], general.outputs[index + 1]}));
  }
  return true;
}

bool SpellOutSvdf(Composer& graph, const Node& node) {
  const auto& svdf = node.get<ops::Svdf>();
  const auto [input, features, times, bias, variable] =
      std::tuple(node.inputs[0], node.inputs[1], node.inputs[2], node.inputs[3], node.inputs[4]);
  if (graph.type(features).dtype != DataType::kFloat32 ||
      graph.type(times).dtype != DataType::kFloat32 || !graph.value(times).is_constant() ||
      graph.type(variable).shape.count() == 0) {
    return false;
  }
  const int64_t filters = graph.type(times).shape[0];
  const int64_t length = graph.type(times).shape[1];
  const Shape stored = graph.type(variable).shape;
  const int64_t batch = stored.count() / (filters * length);
  ValueId memory =
      graph.Step(ops::kFullyConnected, ops::FullyConnected{}, {input, features, kAbsent});
  memory = graph.Reshaped(memory, {batch, filters, 1});
  if (length > 1) {
    const ValueId before =
        graph.Reshaped(graph.Apply(ops::kReadVariable, {variable}), {batch, filters, length});
    memory = graph.Step(ops::kConcatenation, ops::AlongAxis{2},
                        {graph.Columns(before, 3, 1, length - 1), memory});
    graph.Emit(
        MakeNode(ops::kAssignVariable, NoAttributes{}, {variable, graph.Reshaped(memory, stored)}));
  }
  const ValueId terms =
      graph.Reshaped(graph.Times(memory, times), {batch, filters / svdf.rank, svdf.rank * length});
  const ValueId sums = graph.Step(ops::kSum, ops::Reduction{}, {terms, graph.Indices({2})});
  graph.Emit(MakeNode(ops::kAdd, ops::Arithmetic{.activation = svdf.activation},
                      {sums, bias == kAbsent ? graph.Float(0) : bias}, node.outputs));
  return true;
}

}  // namespace

bool SpellOutLstms(Graph& graph, LstmState state) {
  return SpellOutEach(
      graph, ops::kUnidirectionalSequenceLstm,
      [&](Composer& composer, const Node& node) { return SpellOutLstm(composer, node, state); });
}

bool SpellOutSvdfs(Graph& graph) {
  return SpellOutEach(graph, ops::kSvdf, [](Composer& composer, const Node& node) {
    return SpellOutSvdf(composer, node);
  });
}

}  // namespace octavo
