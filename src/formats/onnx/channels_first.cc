#include "formats/onnx/channels_first.h"

#include <algorithm>
#include <any>
#include <numeric>
#include <utility>
#include <vector>

#include "ops/normalization.h"
#include "ops/transpose.h"
#include "passes/families.h"
#include "passes/layout.h"

namespace octavo::onnx {
namespace {

struct Wrapped {
  const OpDef* op = nullptr;
  std::any attributes;
};

constexpr OpDef kChannelsFirst = {.name = "CHANNELS_FIRST"};

bool TakesChannelsFirst(const Graph& graph, const Node& node) {
  return IsImageOperator(node) ||
         (IsAnyOf(node, {&ops::kBatchNorm, &ops::kLocalResponseNormalization}) &&
          graph.values[node.inputs[0]].type.shape.rank() > 2);
}

// A new tensor like `id`, with its axes in this order.
ValueId AddPermuted(Graph& graph, ValueId id, const std::vector<int32_t>& order) {
  const Value& source = graph.values[id];
  Value value{.name = source.name, .type = source.type};
  for (int axis = 0; axis < std::ssize(order); ++axis) {
    value.type.shape[axis] = source.type.shape[order[axis]];
    if (source.is_open(order[axis])) value.open_axes |= 1 << axis;
  }
  return graph.Add(std::move(value));
}

void AppendTranspose(Graph& graph, ValueId from, const std::vector<int32_t>& order, ValueId to) {
  const ValueId listed =
      graph.Add({.type = {DataType::kInt32, {std::ssize(order)}}, .data = SharedBytes(order)});
  graph.nodes.push_back(MakeNode(ops::kTranspose, NoAttributes{}, {from, listed}, {to}));
}

}  // namespace

void PutChannelsFirst(Graph& graph) {
  for (Node& node : std::exchange(graph.nodes, {})) {
    if (!TakesChannelsFirst(graph, node)) {
      graph.nodes.push_back(std::move(node));
      continue;
    }
    const ValueId image = node.inputs[0];
    const ValueId result = node.outputs[0];
    std::vector<int32_t> first(graph.values[image].type.shape.rank());
    std::iota(first.begin(), first.end(), 0);
    std::vector<int32_t> last = first;
    std::rotate(first.begin() + 1, first.end() - 1, first.end());
    std::rotate(last.begin() + 1, last.begin() + 2, last.end());

    node.name = NodeName(graph, node);
    node.inputs[0] = AddPermuted(graph, image, first);
    node.outputs[0] = AddPermuted(graph, result, first);
    node.attributes = Wrapped{std::exchange(node.op, &kChannelsFirst), node.attributes};
    AppendTranspose(graph, image, first, node.inputs[0]);
    graph.nodes.push_back(node);
    AppendTranspose(graph, node.outputs[0], last, result);
  }
  CancelTransposes(graph);
}

Node Unwrapped(Node node) {
  if (node.op != &kChannelsFirst) return node;
  Wrapped wrapped = node.get<Wrapped>();
  node.op = wrapped.op;
  node.attributes = std::move(wrapped.attributes);
  return node;
}

}  // namespace octavo::onnx
