#include "quantize/measure/trace.h"

#include <algorithm>
#include <set>
#include <utility>

#include "base/error.h"
#include "base/spelling.h"
#include "data/values.h"
#include "graph/excerpt.h"
#include "ops/control/watch.h"
#include "ops/op.h"
#include "passes/fuse.h"
#include "passes/prune.h"
#include "passes/specialize.h"
#include "quantize/calibrate/sample_runner.h"

namespace octavo::quantize {
namespace {

bool IsComputed(const Graph& graph, ValueId id) {
  return id != kAbsent && !graph.values[id].is_constant() && !graph.values[id].is_state;
}

std::vector<ValueId> FreeValues(const Graph& graph, const std::vector<int>& nodes,
                                const std::vector<ValueId>& outputs) {
  std::set<ValueId> read(outputs.begin(), outputs.end());
  for (const int index : nodes) {
    read.insert(graph.nodes[index].inputs.begin(), graph.nodes[index].inputs.end());
  }
  for (const int index : nodes) {
    for (const ValueId id : graph.nodes[index].outputs) read.erase(id);
  }
  std::erase_if(read, [&](ValueId id) { return !IsComputed(graph, id); });
  return {read.begin(), read.end()};
}

}  // namespace

uint64_t EstimatedBytes(const Value& value) {
  return static_cast<uint64_t>(value.DefaultShape().count()) * SizeOf(value.type.dtype);
}

Graph AsRun(Graph graph, std::span<const TensorView> sample, uint64_t max_memory) {
  PruneNodes(graph);
  graph = Specialize(std::move(graph), sample, max_memory);
  PruneNodes(graph);
  FuseLayers(graph, max_memory);
  return graph;
}

bool Takes(const Graph& graph, std::span<const Tensor> sample) {
  return std::ranges::equal(graph.inputs, sample, [&](ValueId id, const Tensor& given) {
    return graph.values[id].type.shape == given.shape();
  });
}

Segment FindSegment(const Graph& graph, const std::vector<int>& producers,
                    std::vector<ValueId> ends, FunctionRef<bool(ValueId)> is_source) {
  std::set<int> nodes;
  std::set<ValueId> sources;
  while (!ends.empty()) {
    const ValueId id = ends.back();
    ends.pop_back();
    if (!IsComputed(graph, id)) continue;
    if (producers[id] < 0 || is_source(id)) {
      sources.insert(id);
    } else if (nodes.insert(producers[id]).second) {
      const std::vector<ValueId>& operands = graph.nodes[producers[id]].inputs;
      ends.insert(ends.end(), operands.begin(), operands.end());
    }
  }
  return {{nodes.begin(), nodes.end()}, {sources.begin(), sources.end()}};
}

Subgraph::Subgraph(const Graph& graph, const std::vector<int>& nodes,
                   const std::vector<ValueId>& outputs, const RunOptions& options,
                   std::shared_ptr<const WeightStore> weights)
    : inputs_(FreeValues(graph, nodes, outputs)),
      runner_(Compile(Excerpt(graph, nodes, inputs_, outputs), options, std::move(weights)),
              options.threads) {}

std::span<const TensorView> Subgraph::Run(FunctionRef<TensorView(ValueId)> input) {
  std::vector<TensorView> views(inputs_.size());
  std::ranges::transform(inputs_, views.begin(), input);
  runner_.ResetState();
  return runner_.Run(views);
}

Trace::Trace(Graph graph, std::span<const std::vector<Tensor>> samples, RunOptions options)
    : graph_(std::move(graph)),
      producers_(FindProducers(graph_)),
      options_(std::move(options)),
      places_(graph_.values.size(), -1) {
  std::vector<ValueId> kept = graph_.inputs;
  for (const Node& node : graph_.nodes) {
    kept.insert(kept.end(), node.outputs.begin(), node.outputs.end());
  }
  uint64_t bytes = 0;
  for (size_t place = 0; place < kept.size(); ++place) {
    places_[kept[place]] = static_cast<int>(place);
    bytes += EstimatedBytes(graph_.values[kept[place]]);
  }
  if (!samples.empty() && bytes > options_.max_memory / samples.size()) {
    Fail("the values of {} sample(s), at {} each, exceed the limit of {} ({})", samples.size(),
         FormatBytes(bytes), FormatBytes(options_.max_memory), OptionName("max_memory"));
  }

  Runner runner(Compile(ops::OnlyWatching(graph_, kept), options_, weights_), options_.threads);
  for (const Sample& sample : samples) {
    Sample& values = values_.emplace_back(kept.size(), Tensor(DataType::kFloat32, {0}));
    runner.ResetState();
    runner.Run(ViewsOfSample(sample),
               [&](size_t place, const TensorView& tensor) { values[place] = Tensor(tensor); });
  }
}

TensorView Trace::At(size_t sample, ValueId id) const {
  if (places_[id] >= 0) return values_[sample][places_[id]].view();
  const Value& value = graph_.values[id];
  if (!value.data) Fail("no operator computes tensor {}", Quoted(value.name));
  return {value.type.dtype, value.type.shape, value.data->data()};
}

Subgraph Trace::Part(const std::vector<int>& nodes, const std::vector<ValueId>& outputs) const {
  return {graph_, nodes, outputs, options_, weights_};
}

Fidelity Trace::Resume(ValueId id, FunctionRef<Tensor(size_t sample)> replacement) const {
  std::vector<bool> changed(graph_.values.size());
  changed[id] = true;
  std::vector<int> nodes;
  for (int index = 0; index < std::ssize(graph_.nodes); ++index) {
    const Node& node = graph_.nodes[index];
    const auto is_changed = [&](ValueId operand) { return operand != kAbsent && changed[operand]; };
    if (std::ranges::none_of(node.inputs, is_changed)) continue;
    nodes.push_back(index);
    for (const ValueId result : node.outputs) changed[result] = true;
  }

  std::vector<TensorInfo> outputs;
  for (const ValueId output : graph_.outputs) outputs.push_back(InfoOf(graph_.values[output]));
  Fidelity fidelity(outputs);
  Subgraph rest = Part(nodes, graph_.outputs);
  for (size_t sample = 0; sample < samples(); ++sample) {
    const Tensor replaced = replacement(sample);
    const auto results =
        rest.Run([&](ValueId input) { return input == id ? replaced.view() : At(sample, input); });
    std::vector<TensorView> expected;
    std::vector<std::vector<float>> actual;
    for (size_t index = 0; index < outputs.size(); ++index) {
      expected.push_back(At(sample, graph_.outputs[index]));
      actual.push_back(data::RealValues(results[index], outputs[index]));
    }
    fidelity.Add(expected, actual);
  }
  return fidelity;
}

}  // namespace octavo::quantize
