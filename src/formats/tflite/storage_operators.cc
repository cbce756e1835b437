#include "formats/tflite/storage_operators.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/limits.h"
#include "formats/tflite/sparse.h"
#include "graph/editor.h"
#include "ops/elementwise/conversion.h"
#include "ops/kinds.h"
#include "ops/layers/transposed_convolution.h"
#include "ops/movement/gather.h"
#include "ops/movement/pad.h"
#include "ops/movement/repeat.h"
#include "ops/movement/transpose.h"
#include "ops/unsupported.h"
#include "passes/composer.h"
#include "passes/fuse.h"
#include "passes/integers/stored_constants.h"

namespace octavo::tflite {
namespace {

bool HasTensors(const Graph& graph, const Node& node, size_t inputs) {
  const auto exists = [&](ValueId id) { return static_cast<size_t>(id) < graph.values.size(); };
  return node.inputs.size() >= inputs && node.outputs.size() == 1 &&
         std::ranges::all_of(std::span(node.inputs).first(inputs), exists) &&
         exists(node.outputs[0]);
}

// The reader has made the constant dense already.
bool TakeDenseData(Graph& graph, const Node& node) {
  if (!HasTensors(graph, node, 1)) return false;
  const Value& stored = graph.values[node.inputs[0]];
  Value& dense = graph.values[node.outputs[0]];
  if (!stored.data || dense.data || dense.type.dtype != stored.type.dtype) return false;
  dense.data = stored.data;
  dense.type.shape = dense.default_sizes = stored.type.shape;
  dense.open_rank = false;
  if (dense.type.quantization.empty()) dense.type.quantization = stored.type.quantization;
  return true;
}

bool GiveResultShape(Graph& graph, Node& node) {
  if (!HasTensors(graph, node, 3)) return false;
  const Value& image = graph.values[node.inputs[0]];
  const Shape filter = graph.values[node.inputs[1]].DefaultShape();
  const Shape given = image.DefaultShape();
  ops::Window& window = std::any_cast<ops::Convolution&>(node.attributes).window;
  if (given.rank() != 4 || filter.rank() != 4 || image.is_open(1) || image.is_open(2) ||
      std::ranges::min(window.stride) < 1) {
    return false;
  }
  std::vector<int64_t> sizes = {given[0], 0, 0, filter[0]};
  for (const int axis : {0, 1}) {
    const int64_t last = given[axis + 1] - 1;
    const int64_t cut =
        window.padding == ops::Padding::kSame
            ? std::max<int64_t>(filter[axis + 1] - last % window.stride[axis] - 1, 0)
            : 0;
    window.pad_before[axis] = cut / 2;
    window.pad_after[axis] = cut - cut / 2;
    sizes[axis + 1] = last * window.stride[axis] + filter[axis + 1] - cut;
  }
  const bool is_cut = window.pad_after != ops::Window().pad_after;
  window.padding = is_cut ? ops::Padding::kExplicit : ops::Padding::kValid;
  node.inputs.resize(3);
  node.inputs.push_back(
      graph.Add(ConstantOf({4}, std::move(sizes), NodeName(graph, node) + "/shape")));
  node.op = &ops::kTransposeConv;
  return true;
}

// The planes are a batch of images, each with the channels of all the planes that it meets.
bool SpellOutVolume(Composer& graph, const Node& node) {
  const auto& layer = node.get<VolumeConvolution>();
  const Value input = graph.value(node.inputs[0]);
  const Shape in = input.DefaultShape();
  const Shape taps = graph.value(node.inputs[1]).DefaultShape();
  if (in.rank() != 5 || taps.rank() != 5 || input.is_open(1) || input.is_open(2) ||
      input.is_open(3))
    return false;
  const ops::Window depthwise{layer.plane.window.padding, {layer.stride, 1}, {layer.dilation, 1}};
  const ops::WindowAxis depth = PlaceWindow(depthwise, {1, in[1], 1, 1}, taps[0], 1).rows;
  const auto [rows, columns] =
      PlaceWindow(layer.plane.window, {1, in[2], in[3], 1}, taps[1], taps[2]);
  if (constexpr int64_t kMostSources = 1 << 14; depth.output * taps[0] > kMostSources) return false;
  // Any tap that misses is led to an added plane of zeros.
  std::vector<int64_t> sources;
  for (int64_t at = 0; at < depth.output * taps[0]; ++at) {
    const int64_t source = depth.Source(at / taps[0], at % taps[0]);
    sources.push_back(depth.Inside(source) ? source : in[1]);
  }
  ValueId met = graph.Apply(
      ops::kPad, {node.inputs[0], graph.Constant<int32_t>({5, 2}, {0, 0, 0, 1, 0, 0, 0, 0, 0, 0})});
  met = graph.Step(ops::kGather, ops::Gather{1},
                   {met, graph.Constant({depth.output, taps[0]}, sources)});
  // Runtimes transpose at most five axes.
  met = graph.Reshaped(met, {-1, taps[0], in[2], in[3], taps[3]});
  met = graph.Apply(ops::kTranspose, {met, graph.Indices({0, 2, 3, 1, 4})});
  met = graph.Reshaped(met, {-1, in[2], in[3], taps[0] * taps[3]});
  ValueId weights = graph.Apply(ops::kTranspose, {node.inputs[1], graph.Indices({4, 1, 2, 0, 3})});
  weights = graph.Reshaped(weights, {taps[4], taps[1], taps[2], -1});
  // LiteRT's convolution needs a bias.
  const ValueId bias =
      node.has_input(2)
          ? node.inputs[2]
          : graph.Apply(ops::kFill, {graph.Constant<int64_t>({1}, {taps[4]}), graph.Float(0)},
                        DataType::kFloat32);
  const ValueId planes = graph.Step(ops::kConv2D, layer.plane, {met, weights, bias});
  graph.Redirect(graph.Reshaped(planes, {-1, depth.output, rows.output, columns.output, taps[4]}),
                 node.outputs[0]);
  return true;
}

void SpellOutVolumes(Graph& graph) {
  Composer composer(graph, kMaxOperatorsOrTensors);
  composer.Rebuild([&](const Node& node) {
    if (node.op != &kVolumeConvolution || !HasTensors(graph, node, 2)) return false;
    composer.StandFor(NodeName(graph, node), node);
    return InContext([&] { return Describe(graph, node); },
                     [&] { return SpellOutVolume(composer, node); });
  });
}

}  // namespace

void ResolveStorageOperators(Graph& graph) {
  std::erase_if(graph.nodes, [&](const Node& node) {
    return node.op == &kDensify && TakeDenseData(graph, node);
  });
  if (std::ranges::count(graph.nodes, &kVolumeConvolution, &Node::op) > 0) SpellOutVolumes(graph);
  for (Node& node : graph.nodes) {
    if (node.op == &kVolumeConvolution) {
      node.attributes = ops::Unsupported{"anything but a volume of fixed size, and weights"};
    } else if (node.op == &kDensify) {
      node.attributes = ops::Unsupported{"an input that is no constant of the result's type"};
    } else if (node.op == &kTransposeWithBias && !GiveResultShape(graph, node)) {
      node.attributes = ops::Unsupported{"anything but an image of fixed size, weights and a bias"};
    } else {
      continue;
    }
    node.op = &ops::kUnsupported;
  }
}

void CompactWeights(Graph& graph, bool halves, bool sparse) {
  std::vector<Node> unpacking;
  const auto store = [&](ValueId id, Value stored, const OpDef& op) {
    stored.name += "/stored";
    graph.values[id].data.reset();
    unpacking.push_back(MakeNode(op, NoAttributes{}, {graph.Add(std::move(stored))}, {id}));
    return unpacking.back().inputs[0];
  };
  for (const Node& node : graph.nodes) {
    const size_t slot = node.op == &ops::kDequantize ? 0 : kWeightsSlot;
    if ((slot != 0 && !IsLayer(node)) || !node.has_input(0) || !node.has_input(slot)) continue;
    ValueId id = node.inputs[slot];
    // LiteRT's dynamic-range layers take only constants.
    const bool is_hybrid = graph.values[id].type.dtype == DataType::kInt8 &&
                           graph.values[node.inputs[0]].type.dtype == DataType::kFloat32;
    if (halves && FitsHalves(graph.values[id]))
      id = store(id, InHalves(graph.values[id]), ops::kDequantize);
    if (sparse && !is_hybrid && IsWorthSparse(graph.values[id]))
      store(id, graph.values[id], kDensify);
  }
  graph.nodes.insert(graph.nodes.begin(), unpacking.rbegin(), unpacking.rend());
}

}  // namespace octavo::tflite
