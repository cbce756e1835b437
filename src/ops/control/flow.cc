#include "ops/control/flow.h"

#include <algorithm>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "ops/evaluate.h"

namespace octavo::ops {
namespace {

// A value's type and declared shape alone.
Value Outline(const Value& value) {
  return {.type = {value.type.dtype, value.type.shape}, .open_rank = value.open_rank};
}

Value OutlineOfOperand(const Inference& types, size_t slot) {
  Value value{.type = {types.Input(slot, "operand").dtype}};
  Declare(types.HasRank(slot) ? Known{types.sizes(slot)} : Known(), value);
  return value;
}

// What a body declares of its outputs holds only for inputs such as it declares.
bool TakesOperands(const Node& node, const Graph& body, const Inference& types) {
  const Wiring wiring = WiringOf(node);
  for (size_t index = wiring.carried_begin; index < body.inputs.size(); ++index) {
    const Value& input = body.values[body.inputs[index]];
    if (!Covers(input, OutlineOfOperand(types, wiring.first_operand + index))) return false;
    if (index < wiring.carried_end && !Covers(input, body.values[body.outputs[index]]))
      return false;
  }
  return true;
}

void SetResultLike(Inference& types, size_t index, const Value& like, bool trusted) {
  if (like.open_rank || !trusted) return types.SetOutputOfOpenRank(index, like.type.dtype);
  types.SetOutput(index, like.type.dtype, SizesOf(like.type.shape));
}

void ExpectCondition(const Inference& types) {
  types.Input(0, "condition", {.types = DataType::kBool});
  if (types.HasRank(0) && !types.Allows(Same(Volume(types.sizes(0)), 1))) {
    Fail("the condition has shape {}, but must have one element", ToString(types.sizes(0)));
  }
}

void InferIf(const Node& node, Inference& types) {
  ExpectCondition(types);
  const std::optional<size_t> decided = DecidedBranch(types.elements(0));
  const Graph& first = *node.bodies[decided.value_or(0)];
  const Graph& second = *node.bodies[decided.value_or(1)];
  const bool trusted = TakesOperands(node, first, types) && TakesOperands(node, second, types);
  for (size_t index = 0; index < node.outputs.size(); ++index) {
    Value either = Outline(first.values[first.outputs[index]]);
    Widen(either, second.values[second.outputs[index]]);
    SetResultLike(types, index, either, trusted);
  }
}

// Returns whether the body's declarations hold.
bool InferCarried(const Node& node, Inference& types) {
  const Graph& body = *node.bodies.back();
  const Wiring wiring = WiringOf(node);
  const bool trusted = TakesOperands(node, body, types);
  for (size_t index = wiring.carried_begin; index < wiring.carried_end; ++index) {
    SetResultLike(types, index - wiring.carried_begin, body.values[body.inputs[index]], trusted);
  }
  return trusted;
}

// Unknown unless only the count ends the loop.
Size CountTurns(const Graph& body, const Inference& types) {
  const Known goes_on = KnownOf(body.values[body.outputs[0]]);
  if (DecidedBranch(types.elements(0)) != 0 || !goes_on.elements ||
      DecidedBranch(&*goes_on.elements) != 0 || types.elements(1) == nullptr) {
    return Size::Unknown();
  }
  return Max(types.elements(1)->front(), 0);
}

void InferLoop(const Node& node, Inference& types) {
  ExpectCondition(types);
  types.Input(1, "trip count", {.rank = 0, .types = DataType::kInt64});
  const bool trusted = InferCarried(node, types);
  const Graph& body = *node.bodies[0];
  const Size turns = CountTurns(body, types);
  for (size_t index = node.get<Flow>().carried; index < node.outputs.size(); ++index) {
    const Value& row = body.values[body.outputs[index + 1]];
    if (row.open_rank || !trusted) {
      types.SetOutputOfOpenRank(index, row.type.dtype);
      continue;
    }
    Sizes sizes = SizesOf(row.type.shape);
    sizes.insert(sizes.begin(), turns);
    types.SetOutput(index, row.type.dtype, sizes);
  }
}

void CheckBodyPorts(const Graph& body, const std::vector<ValueId>& ports,
                    const std::vector<DataType>& wanted, std::string_view side) {
  if (ports.size() != wanted.size()) {
    Fail("subgraph {} has {} {}s, but must have {}", Quoted(body.name), ports.size(), side,
         wanted.size());
  }
  for (size_t index = 0; index < ports.size(); ++index) {
    const Value& port = body.values[ports[index]];
    if (port.type.dtype != wanted[index]) {
      Fail("{} {} of subgraph {} has type {}, but must be {}", side, Quoted(port.name),
           Quoted(body.name), ToString(port.type.dtype), ToString(wanted[index]));
    }
    if (port.type.quantization.per_channel()) {
      Fail("{} {} of subgraph {} has a scale for each channel, but must have one", side,
           Quoted(port.name), Quoted(body.name));
    }
  }
}

constexpr OpDef FlowOp(std::string_view name, void (*infer)(const Node&, Inference&),
                       std::string_view notes = "") {
  return {.name = name,
          .types = kAnyType,
          .sizes_results = true,
          .results = 0,
          .notes = notes,
          .infer = infer};
}

}  // namespace

constexpr OpDef kIf = FlowOp("IF", InferIf, "The branches may give different shapes.");
constexpr OpDef kLoop = FlowOp("LOOP", InferLoop);
constexpr OpDef kWhile = FlowOp(
    "WHILE", [](const Node& node, Inference& types) { InferCarried(node, types); },
    "Shapes may change from turn to turn.");
constexpr OpDef kCallOnce = FlowOp(
    "CALL_ONCE", [](const Node& /*node*/, Inference& /*types*/) {},
    "It may give variables their first values. Hash tables are unsupported.");

Wiring WiringOf(const Node& node) {
  const size_t carried = node.get<Flow>().carried;
  if (node.op == &kLoop) return {1, 1, 1 + carried};
  return {node.op == &kIf ? 1U : 0U, 0, carried};
}

bool IsFlow(const Node& node) { return node.attributes.type() == typeid(Flow); }

bool IsLoop(const Node& node) { return node.op == &kLoop || node.op == &kWhile; }

void CheckWiring(const Graph& graph, const Node& node) {
  const auto types_of = [&](const std::vector<ValueId>& ids) {
    std::vector<DataType> types;
    for (const ValueId id : ids) {
      if (id == kAbsent) Fail("input {} is missing", types.size());
      types.push_back(graph.values[id].type.dtype);
    }
    return types;
  };
  std::vector<DataType> inputs = types_of(node.inputs);
  std::vector<DataType> outputs = types_of(node.outputs);
  if (node.op == &kWhile && inputs != outputs) {
    Fail("its outputs must match its inputs in number and type");
  }
  if (node.op == &kCallOnce && inputs.size() + outputs.size() > 0) {
    Fail("it must have no inputs or outputs");
  }
  const Wiring wiring = WiringOf(node);
  if (inputs.size() < wiring.first_operand) Fail("input 0 (condition) is missing");
  inputs.erase(inputs.begin(), inputs.begin() + static_cast<ptrdiff_t>(wiring.first_operand));
  if (node.op == &kLoop) {
    outputs.insert(outputs.begin(), DataType::kBool);
    if (outputs.size() < wiring.carried_end) Fail("it has fewer outputs than carried values");
    std::copy_n(inputs.begin() + 1, wiring.carried_end - 1, outputs.begin() + 1);
  }
  for (size_t index = 0; index < node.bodies.size(); ++index) {
    const Graph& body = *node.bodies[index];
    const bool is_condition = node.op == &kWhile && index == 0;
    CheckBodyPorts(body, body.inputs, inputs, "input");
    CheckBodyPorts(body, body.outputs, is_condition ? std::vector{DataType::kBool} : outputs,
                   "output");
  }
}

std::optional<size_t> DecidedBranch(const Sizes* condition) {
  if (condition == nullptr || condition->size() != 1 || !condition->front().is_fixed()) {
    return std::nullopt;
  }
  return condition->front().is(0) ? 1 : 0;
}

Shape EmptyStack(const Value& row) {
  Shape shape = {0};
  for (const int64_t size : row.type.shape) shape.push_back(size == Shape::kOpen ? 0 : size);
  return shape;
}

bool Covers(const Value& declared, const Value& actual) {
  const auto allows = [](int64_t a, int64_t b) { return a == Shape::kOpen || a == b; };
  return declared.open_rank ||
         (!actual.open_rank && std::ranges::equal(declared.type.shape, actual.type.shape, allows));
}

void Widen(Value& declared, const Value& actual) {
  Shape& shape = declared.type.shape;
  if (declared.open_rank || actual.open_rank || shape.rank() != actual.type.shape.rank()) {
    return Declare({}, declared);
  }
  declared.default_sizes = declared.DefaultShape();
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (shape[axis] != actual.type.shape[axis]) shape[axis] = Shape::kOpen;
  }
}

}  // namespace octavo::ops
