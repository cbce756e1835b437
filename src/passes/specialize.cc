#include "passes/specialize.h"

#include <algorithm>

#include "base/error.h"
#include "ops/evaluate.h"
#include "ops/op.h"
#include "passes/families.h"

namespace octavo {
namespace {

bool IsFoldable(const Graph& graph, const Node& node) {
  return node.op->reads_shapes_only || std::ranges::all_of(node.inputs, [&](ValueId id) {
           return id == kAbsent || graph.values[id].is_constant();
         });
}

std::vector<bool> ValuesThatDecideShapes(const Graph& graph) {
  std::vector<bool> decides(graph.values.size());
  for (size_t index = graph.nodes.size(); index-- > 0;) {
    const Node& node = graph.nodes[index];
    if (node.op->reads_shapes_only) continue;
    const bool result_decides =
        std::ranges::any_of(node.outputs, [&](ValueId id) -> bool { return decides[id]; });
    for (size_t slot = 0; slot < node.inputs.size(); ++slot) {
      const bool planning = IsPlanningSlot(node, slot);
      if (node.has_input(slot) && (planning || result_decides)) decides[node.inputs[slot]] = true;
    }
  }
  return decides;
}

// The shape of each value, where it is known, with the inputs' open sizes multiplied by `factor`.
// Folds only what decides a shape.
std::vector<std::optional<Shape>> ProbeShapes(Graph graph, int64_t factor) {
  const std::vector<bool> decides = ValuesThatDecideShapes(graph);
  std::vector<std::optional<Shape>> shapes(graph.values.size());
  for (size_t id = 0; id < shapes.size(); ++id) {
    if (graph.values[id].is_constant()) shapes[id] = graph.values[id].type.shape;
  }
  for (const ValueId id : graph.inputs) {
    Value& input = graph.values[id];
    for (int axis = 0; axis < input.type.shape.rank(); ++axis) {
      if (input.is_open(axis)) input.type.shape[axis] *= factor;
    }
    if (!input.open_rank) shapes[id] = input.type.shape;
  }
  uint64_t memory_left = uint64_t{64} << 20;
  for (const Node& node : graph.nodes) {
    if (std::ranges::any_of(node.inputs,
                            [&](ValueId id) { return id != kAbsent && !shapes[id]; })) {
      continue;
    }
    try {
      InferNode(graph, node);
      const bool wanted =
          std::ranges::any_of(node.outputs, [&](ValueId id) -> bool { return decides[id]; });
      if (wanted && IsFoldable(graph, node)) FoldNode(graph, node, memory_left);
    } catch (const Error&) {
      continue;
    }
    for (const ValueId id : node.outputs) shapes[id] = graph.values[id].type.shape;
  }
  return shapes;
}

}  // namespace

void FoldNode(Graph& graph, const Node& node, uint64_t& memory_left) {
  std::vector<Operand> inputs;
  for (const ValueId id : node.inputs) {
    if (id == kAbsent) {
      inputs.emplace_back();
    } else {
      const Value& value = graph.values[id];
      inputs.push_back({&value.type, value.data ? value.data->data() : nullptr});
    }
  }
  std::vector<Result> outputs;
  bool all_empty = true;
  for (const ValueId id : node.outputs) {
    Value& value = graph.values[id];
    const size_t size = value.type.byte_size();
    if (size > memory_left) {
      Fail("its constant result of {} exceeds the limit on working memory", FormatBytes(size));
    }
    memory_left -= size;
    all_empty = all_empty && size == 0;
    const auto buffer = std::make_shared<AlignedBuffer>(size);
    outputs.push_back({&value.type, buffer->data()});
    value.data = SharedBytes(buffer, {buffer->data(), size});
  }
  ScratchPool scratch(memory_left);
  if (!all_empty) RunReference(node, inputs, outputs, scratch);
}

std::vector<bool> InputsThatDecideShapes(const Graph& graph) {
  const std::vector<bool> decides = ValuesThatDecideShapes(graph);
  std::vector<bool> inputs;
  for (const ValueId id : graph.inputs) inputs.push_back(decides[id]);
  return inputs;
}

Graph Specialize(Graph graph, std::span<const TensorView> inputs, uint64_t max_memory) {
  const std::vector<bool> decides = InputsThatDecideShapes(graph);
  for (size_t index = 0; index < graph.inputs.size(); ++index) {
    Value& value = graph.values[graph.inputs[index]];
    value.type.shape = inputs[index].shape;
    if (decides[index]) {
      const auto* bytes = static_cast<const std::byte*>(inputs[index].data);
      value.data = SharedBytes(std::vector(bytes, bytes + inputs[index].byte_size()));
    }
  }

  std::vector<Node> remaining;
  for (Node& node : std::exchange(graph.nodes, {})) {
    InContext([&] { return Describe(graph, node); },
              [&] {
                InferNode(graph, node);
                if (IsFoldable(graph, node)) {
                  FoldNode(graph, node, max_memory);
                } else {
                  remaining.push_back(std::move(node));
                }
              });
  }
  graph.nodes = std::move(remaining);
  return graph;
}

void DeclareShapes(Graph& graph) {
  const std::vector<std::optional<Shape>> usual = ProbeShapes(graph, 1);
  const std::vector<std::optional<Shape>> doubled = ProbeShapes(graph, 2);
  for (const Node& node : graph.nodes) {
    for (const ValueId id : node.outputs) {
      Value& value = graph.values[id];
      const Shape shape = usual[id].value_or(Shape());
      const Shape other = doubled[id].value_or(shape);
      value.open_rank = !usual[id] || shape.rank() != other.rank();
      if (value.open_rank) continue;
      value.type.shape = shape;
      for (int axis = 0; axis < shape.rank(); ++axis) {
        if (shape[axis] != other[axis]) value.open_axes |= 1 << axis;
      }
    }
  }
}

}  // namespace octavo
