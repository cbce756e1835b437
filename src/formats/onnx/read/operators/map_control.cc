#include <algorithm>
#include <array>
#include <map>
#include <utility>

#include "base/error.h"
#include "formats/onnx/read/importer.h"
#include "formats/onnx/read/steps.h"
#include "ops/control/flow.h"
#include "ops/elementwise/conversion.h"
#include "ops/movement/gather.h"
#include "ops/movement/slice.h"

namespace octavo::onnx {
namespace {

ValueId AlwaysTrue(GraphBuilder& graph) { return CastTo(graph, graph.Integer(1), DataType::kBool); }

ValueId AsScalar(GraphBuilder& graph, ValueId id) {
  return graph.facts().rank(id) == 0 ? id : Reshaped(graph, id, graph.Integers({}));
}

std::vector<ValueId> InputsFrom(const Importer& node, size_t first) {
  std::vector<ValueId> inputs;
  for (size_t index = first; index < node.inputs().size(); ++index)
    inputs.push_back(node.Input(index));
  return inputs;
}

void FinishAll(Importer& node, const std::vector<ValueId>& results) {
  for (const ValueId id : results) node.Finish(id);
}

void RequirePortCount(size_t count, size_t wanted, std::string_view side) {
  if (count != wanted) Fail("its subgraph has {} {}, but must have {}", count, side, wanted);
}

void MapIf(Importer& node) {
  constexpr std::array kBranches = {"then_branch", "else_branch"};
  const auto no_ports = [](Importer& /*body*/, std::span<const StoredPort> ports) {
    RequirePortCount(ports.size(), 0, "inputs");
    return std::vector<ValueId>();
  };
  const ValueId condition = node.Input(0);
  const std::optional<size_t> decided = ops::DecidedBranch(node.facts().elements(condition));
  if (decided && node.TypeOf(condition) == DataType::kBool) {
    node.attributes().Ignore(kBranches[1 - *decided]);
    const std::vector<ValueId> results = node.InlineSubgraph(kBranches[*decided], no_ports);
    RequirePortCount(results.size(), node.output_count(), "outputs");
    return FinishAll(node, results);
  }
  std::array branches = {node.ReadSubgraph(kBranches[0], no_ports),
                         node.ReadSubgraph(kBranches[1], no_ports)};
  // Both take all that either reads.
  std::map<ValueId, std::array<ValueId, 2>> inputs;
  for (const size_t side : {0, 1}) {
    for (size_t index = 0; index < branches[side].captured.size(); ++index) {
      const auto entry =
          inputs.try_emplace(branches[side].captured[index], std::array{kAbsent, kAbsent}).first;
      entry->second[side] = branches[side].graph.inputs[index];
    }
    branches[side].graph.inputs.clear();
  }
  std::vector<ValueId> operands = {condition};
  for (const auto& [outer, inner] : inputs) {
    operands.push_back(outer);
    for (const size_t side : {0, 1}) {
      Graph& graph = branches[side].graph;
      graph.inputs.push_back(inner[side] != kAbsent ? inner[side] : graph.Add(node.value(outer)));
    }
  }
  RequirePortCount(branches[0].graph.outputs.size(), node.output_count(), "outputs");
  FinishAll(node, node.AddFlow(ops::kIf, 0, operands, {branches[0].graph, branches[1].graph}));
}

// To ONNX, codes are plain integers, and the next turn's may be of another scale.
std::vector<ValueId> AsCarried(Importer& node, std::span<const ValueId> operands) {
  std::vector<ValueId> carried;
  for (ValueId id : operands) {
    id = node.Stacked(id);
    carried.push_back(node.value(id).type.quantization.empty() ? id : node.Apply(ops::kCast, {id}));
  }
  return carried;
}

// Gives the values of a body's own inputs, from the turn's number and the values that go in.
using TurnPorts = FunctionRef<std::vector<ValueId>(
    Importer& body, std::span<const StoredPort> ports, ValueId turn, std::vector<ValueId> carried)>;

// Reads the attribute "body" for the shapes of the first turn, and again for wider ones until no
// turn leaves them. The carried values are the outputs from `first_carried` on.
Subgraph ReadTurn(Importer& node, const std::vector<ValueId>& carried, size_t first_carried,
                  TurnPorts bind) {
  // If an outer loop is read again, this one starts where it ended.
  std::vector<Value>& declared = node.RememberedInputs("body");
  for (size_t index = 0; index < carried.size(); ++index) {
    const Value& first = node.value(carried[index]);
    if (index == declared.size()) {
      declared.push_back({.type = first.type, .open_rank = first.open_rank});
    }
    declared[index].type.dtype = first.type.dtype;
    ops::Widen(declared[index], first);
  }
  for (;;) {
    Subgraph turn =
        node.ReadSubgraph("body", [&](Importer& body, std::span<const StoredPort> ports) {
          const ValueId number = body.AddInput({.type = {DataType::kInt64}});
          std::vector<ValueId> inputs;
          for (size_t index = 0; index < carried.size(); ++index) {
            inputs.push_back(body.AddInput(declared[index]));
          }
          return bind(body, ports, number, std::move(inputs));
        });
    const Graph& graph = turn.graph;
    RequirePortCount(graph.outputs.size(),
                     first_carried + std::max(node.output_count(), carried.size()), "outputs");
    bool settled = true;
    for (size_t index = 0; index < carried.size(); ++index) {
      const Value& next = graph.values[graph.outputs[first_carried + index]];
      settled = settled && ops::Covers(declared[index], next);
      ops::Widen(declared[index], next);
    }
    if (settled) return turn;
  }
}

std::vector<ValueId> AddLoop(Importer& node, ValueId starts, ValueId most_turns,
                             const std::vector<ValueId>& carried, Subgraph turn) {
  std::vector<ValueId> operands = {starts, most_turns};
  operands.insert(operands.end(), carried.begin(), carried.end());
  operands.insert(operands.end(), turn.captured.begin(), turn.captured.end());
  return node.AddFlow(ops::kLoop, carried.size(), std::move(operands), {std::move(turn.graph)});
}

void MapLoop(Importer& node) {
  const ValueId most_turns = node.Has(0) ? AsScalar(node, node.Input(0)) : node.Integer(INT64_MAX);
  const ValueId starts = node.Has(1) ? node.Input(1) : AlwaysTrue(node);
  const std::vector<ValueId> carried = AsCarried(node, InputsFrom(node, 2));
  const auto bind = [](Importer& body, std::span<const StoredPort> ports, ValueId turn,
                       std::vector<ValueId> inputs) {
    RequirePortCount(ports.size(), 2 + inputs.size(), "inputs");
    // A turn only runs if the condition holds.
    inputs.insert(inputs.begin(), {turn, AlwaysTrue(body)});
    for (const size_t index : {0, 1}) {
      if (ports[index].shape && ports[index].shape->rank() == 1) {
        inputs[index] = WithTrailingAxes(body, inputs[index], 1);
      }
    }
    return inputs;
  };
  FinishAll(node, AddLoop(node, starts, most_turns, carried, ReadTurn(node, carried, 1, bind)));
}

// An attribute of Scan with an entry for each scanned input or output.
std::vector<int64_t> ScanList(const Importer& node, std::string_view name, size_t count) {
  std::vector<int64_t> list = node.attributes().Integers(name, std::vector<int64_t>(count));
  if (list.size() != count) {
    Fail("attribute {} has {} entries, but must have {}", Quoted(name), list.size(), count);
  }
  return list;
}

// The sequence with its rows along the first axis, in the order in which they are read.
ValueId InScanOrder(Importer& node, ValueId sequence, int64_t axis, bool backwards) {
  if (axis != 0) sequence = MovedAxis(node, sequence, AxisOf(node, sequence, axis), 0);
  return backwards ? node.Apply(ops::kReverseV2, {sequence, node.Axes({0})}) : sequence;
}

// The same tensor. A run fails unless its first axis is as long as that of `other`.
ValueId AsLongAs(Importer& node, ValueId id, ValueId other) {
  const ValueId length = SizesOf(node, other, {0});
  return Reshaped(node, id, Join(node, {length, SizesBetween(node, id, 1)}));
}

ValueId RowOf(Importer& body, ValueId outer, ValueId turn) {
  return body.Step(ops::kGather, ops::Gather{}, {body.Capture(outer), turn});
}

// With a turn for each row of `rows`. The body does not say whether to go on.
std::vector<ValueId> AddCountedLoop(Importer& node, ValueId rows,
                                    const std::vector<ValueId>& carried, Subgraph turn) {
  const ValueId always = AlwaysTrue(node);
  turn.graph.outputs.insert(turn.graph.outputs.begin(), turn.graph.Add(node.value(always)));
  return AddLoop(node, always, SizeOfAxis(node, rows, 0), carried, std::move(turn));
}

// A loop that picks a row of each sequence in each turn. Its rows are stacked as they come.
std::vector<ValueId> ScanRows(Importer& node, std::span<const ValueId> operands,
                              const std::vector<int64_t>& axes,
                              const std::vector<int64_t>& backwards) {
  const std::vector<ValueId> carried =
      AsCarried(node, operands.first(operands.size() - axes.size()));
  std::vector<ValueId> sequences;
  for (size_t index = 0; index < axes.size(); ++index) {
    const ValueId rows =
        InScanOrder(node, operands[carried.size() + index], axes[index], backwards[index] != 0);
    sequences.push_back(index == 0 ? rows : AsLongAs(node, rows, sequences[0]));
  }
  const auto bind = [&](Importer& body, std::span<const StoredPort> ports, ValueId turn,
                        std::vector<ValueId> inputs) {
    RequirePortCount(ports.size(), operands.size(), "inputs");
    for (const ValueId rows : sequences) inputs.push_back(RowOf(body, rows, turn));
    return inputs;
  };
  return AddCountedLoop(node, sequences[0], carried, ReadTurn(node, carried, 0, bind));
}

// In opset 8, every operand and result has a batch axis first.
std::vector<ValueId> ScanBatch(Importer& node, std::vector<ValueId> operands, size_t scanned) {
  if (node.Has(0)) Refuse("input \"sequence_lens\"");
  const std::vector<int64_t> backwards = ScanList(node, "directions", scanned);
  for (ValueId& id : operands) id = id == operands[0] ? id : AsLongAs(node, id, operands[0]);
  Subgraph sample = node.BuildSubgraph([&](Importer& body) {
    const ValueId turn = body.AddInput({.type = {DataType::kInt64}});
    std::vector<ValueId> rows;
    rows.reserve(operands.size());
    for (const ValueId id : operands) rows.push_back(RowOf(body, id, turn));
    return ScanRows(body, rows, std::vector<int64_t>(scanned), backwards);
  });
  return AddCountedLoop(node, operands[0], {}, std::move(sample));
}

void MapScan(Importer& node) {
  const bool has_batch = node.opset() < 9;
  const std::vector<ValueId> operands = InputsFrom(node, has_batch ? 1 : 0);
  const int64_t scanned = node.attributes().Integer("num_scan_inputs");
  if (scanned < 1 || scanned > std::ssize(operands)) {
    Fail("attribute \"num_scan_inputs\" is {}, but it has {} inputs", scanned, operands.size());
  }
  if (has_batch) return FinishAll(node, ScanBatch(node, operands, scanned));

  const std::vector<int64_t> axes = ScanList(node, "scan_input_axes", scanned);
  std::vector<ValueId> results =
      ScanRows(node, operands, axes, ScanList(node, "scan_input_directions", scanned));
  const std::span<ValueId> stacks = std::span(results).subspan(operands.size() - scanned);
  const std::vector<int64_t> places = ScanList(node, "scan_output_axes", stacks.size());
  const std::vector<int64_t> prepends = ScanList(node, "scan_output_directions", stacks.size());
  for (size_t index = 0; index < stacks.size(); ++index) {
    ValueId& rows = stacks[index];
    rows = InScanOrder(node, rows, 0, prepends[index] != 0);
    if (places[index] != 0) rows = MovedAxis(node, rows, 0, AxisOf(node, rows, places[index]));
  }
  FinishAll(node, results);
}

}  // namespace

std::span<const Mapping> ControlMappings() {
  static constexpr auto kMappings =
      std::to_array<Mapping>({{"If", MapIf}, {"Loop", MapLoop}, {"Scan", MapScan}});
  return kMappings;
}

}  // namespace octavo::onnx
