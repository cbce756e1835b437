#include "ops/evaluate.h"

#include <algorithm>
#include <deque>
#include <memory>
#include <numeric>

#include "base/error.h"
#include "ops/elementwise/conversion.h"
#include "ops/kinds.h"
#include "ops/op.h"

namespace octavo {
namespace {

bool IsPresentAndScaled(const TensorType* type) { return type != nullptr && IsScaled(*type); }

// `type_at(i)` gives the types of the node's operands and then of its results, or null.
bool GoesThroughFloats(const Node& node, FunctionRef<const TensorType*(size_t)> type_at) {
  const OpDef& op = *node.op;
  if (node.rounding != Rounding::kHalfEven || SumsProducts(node) || op.has(Trait::kReadsCodes) ||
      op.reads_shapes_only || op.sizes_results || op.storable_operands != 0) {
    return false;
  }
  const TensorType* first = nullptr;
  bool all_alike = true;
  for (size_t i = 0; i < node.inputs.size() + node.outputs.size(); ++i) {
    const TensorType* type = type_at(i);
    if (!IsPresentAndScaled(type)) {
      all_alike = all_alike && (type == nullptr || type->dtype != DataType::kFloat32);
      continue;
    }
    if (first == nullptr) first = type;
    all_alike =
        all_alike && type->dtype == first->dtype && type->quantization == first->quantization;
  }
  return first != nullptr && (!OnlySelects(node) || !all_alike);
}

// Runs the reference on the elements' positions in one list, to see where it puts each.
void MoveElements(const Node& node, std::span<const Known* const> operands,
                  std::span<Known> results) {
  std::deque<TensorType> types;
  std::deque<std::vector<int64_t>> buffers;
  const auto stand_in = [&](const Known& known) -> Result {
    const Shape shape = ShapeOf(known.shape.value());
    return {&types.emplace_back(TensorType{DataType::kInt64, shape}),
            reinterpret_cast<std::byte*>(buffers.emplace_back(shape.count()).data())};
  };
  // Position 0 is what padding gives.
  Sizes list = {0};
  std::vector<Operand> inputs(operands.size());
  for (size_t slot = 0; slot < operands.size(); ++slot) {
    if (operands[slot] == nullptr) continue;
    const std::optional<Sizes>& elements = operands[slot]->elements;
    const bool moved = HasOperand(node.op->moved_operands, slot);
    if (!elements || (!moved && !FixedValues(*elements))) return;
    const Result part = stand_in(*operands[slot]);
    inputs[slot] = {part.type, part.data};
    std::ranges::transform(*elements, buffers.back().begin(), [&](const Size& element) {
      if (moved) list.push_back(element);
      return moved ? std::ssize(list) - 1 : element.number();
    });
  }
  std::vector<Result> outputs(results.size());
  std::ranges::transform(results, outputs.begin(), stand_in);
  if (std::ranges::all_of(outputs, [](const Result& part) { return part.shape().count() == 0; })) {
    return;
  }
  try {
    ScratchPool scratch(0);
    node.op->reference(node, Call(inputs, outputs, scratch));
  } catch (const Error&) {
    // An index is out of range, which the run reports if it gets here.
    return;
  }
  for (size_t index = 0; index < results.size(); ++index) {
    results[index].elements.emplace();
    for (const int64_t position : outputs[index].values<int64_t>()) {
      results[index].elements->push_back(list[position]);
    }
  }
}

// The same tensors, with new float ones in place of those that are quantized.
template <class Byte>
std::span<BasicOperand<Byte>> FloatTwins(std::span<const BasicOperand<Byte>> tensors,
                                         const Call& call) {
  const auto twins = call.Scratch<BasicOperand<Byte>>(std::ssize(tensors));
  // Types without scales own no memory, so nothing has to destroy them.
  const auto types = call.Scratch<TensorType>(std::ssize(tensors));
  for (size_t i = 0; i < tensors.size(); ++i) {
    twins[i] = tensors[i];
    if (!IsPresentAndScaled(tensors[i].type)) continue;
    twins[i].type =
        std::construct_at(&types[i], TensorType{DataType::kFloat32, tensors[i].shape()});
    twins[i].data = call.Scratch<std::byte>(types[i].byte_size()).data();
  }
  return twins;
}

}  // namespace

bool IsScaled(const TensorType& type) {
  return kQuantized.contains(type.dtype) && !type.quantization.empty();
}

bool ComputesInFloat(const Graph& graph, const Node& node) {
  return GoesThroughFloats(node, [&](size_t i) {
    const ValueId id =
        i < node.inputs.size() ? node.inputs[i] : node.outputs[i - node.inputs.size()];
    return id == kAbsent ? nullptr : &graph.values[id].type;
  });
}

Proof InferResults(const Graph& graph, const Node& node, std::span<const Known* const> operands,
                   std::span<Known> results) {
  if (node.op->results != 0 && node.outputs.size() != node.op->results) {
    Fail("it has {} outputs, but must have {}", node.outputs.size(), node.op->results);
  }
  Inference types(graph, node, operands, results, ComputesInFloat(graph, node));
  try {
    node.op->infer(node, types);
  } catch (const Inference::Postponed&) {
    std::ranges::fill(results, Known());
    return Proof::kPostponed;
  }
  if (types.deferred()) return Proof::kDeferred;
  if (node.op->moved_operands != 0 &&
      std::ranges::all_of(results, [](const Known& known) { return known.elements.has_value(); })) {
    MoveElements(node, operands, results);
  }
  return Proof::kProven;
}

void Declare(const Known& known, Value& value) {
  value.open_rank = !known.shape;
  value.type.shape = known.shape ? ShapeOf(*known.shape) : Shape();
}

void InferNode(Graph& graph, const Node& node) {
  std::vector<Known> known(node.inputs.size());
  std::vector<const Known*> operands(known.size());
  for (size_t slot = 0; slot < known.size(); ++slot) {
    if (node.has_input(slot))
      operands[slot] = &(known[slot] = KnownOf(graph.values[node.inputs[slot]]));
  }
  std::vector<Known> results(node.outputs.size());
  InferResults(graph, node, operands, results);
  for (size_t i = 0; i < results.size(); ++i) Declare(results[i], graph.values[node.outputs[i]]);
}

void RunReference(const Node& node, std::span<const Operand> operands,
                  std::span<const Result> results, ScratchPool& scratch,
                  const Allocator* allocator) {
  const Call call(operands, results, scratch, node.rounding, allocator);
  const bool in_float = GoesThroughFloats(node, [&](size_t i) {
    return i < operands.size() ? operands[i].type : results[i - operands.size()].type;
  });
  if (!in_float) return node.op->reference(node, call);

  const std::span<Operand> real_operands = FloatTwins(operands, call);
  const std::span<Result> real_results = FloatTwins(results, call);
  for (size_t i = 0; i < operands.size(); ++i) {
    if (!IsPresentAndScaled(operands[i].type)) continue;
    const Result reals{real_operands[i].type, const_cast<std::byte*>(real_operands[i].data)};
    ops::Dequantize(operands[i], reals.values<float>());
  }
  node.op->reference(node, call.With(real_operands, real_results));
  for (size_t i = 0; i < results.size(); ++i) {
    if (IsPresentAndScaled(results[i].type))
      ops::QuantizeReals(real_results[i].values<float>(), results[i], node.rounding);
  }
}

}  // namespace octavo
