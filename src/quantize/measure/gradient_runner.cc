#include "quantize/measure/gradient_runner.h"

#include <utility>

#include "ops/control/watch.h"
#include "passes/prune.h"

namespace octavo::quantize {
namespace {

Graph Pruned(Graph graph) {
  PruneNodes(graph);
  return graph;
}

std::vector<ValueId> InputsAndResults(const Graph& graph) {
  std::vector<ValueId> values = graph.inputs;
  for (const Node& node : graph.nodes)
    values.insert(values.end(), node.outputs.begin(), node.outputs.end());
  return values;
}

}  // namespace

GradientRunner::GradientRunner(Graph graph, std::span<const Tolerance> tolerances,
                               const RunOptions& options)
    : graph_(Pruned(std::move(graph))),
      tolerances_(tolerances),
      options_(options),
      watched_(InputsAndResults(graph_)),
      // No result may depend on the number of threads.
      runner_(Compile(ops::OnlyWatching(graph_, watched_), options), 1) {}

bool GradientRunner::Run(const Sample& sample, uint64_t seed,
                         FunctionRef<void(ValueId, std::span<const float> gradient)> visit) {
  uint64_t bytes = 0;
  const uint64_t room = options_.max_memory / 2;
  Watch(sample, [&](ValueId id, const TensorView& tensor) {
    bytes += tensor.byte_size();
    if (bytes <= room) tensors_.insert_or_assign(id, Tensor(tensor));
  });
  if (bytes > room) {
    tensors_.clear();
    return false;
  }
  VisitGradients(
      graph_, [&](ValueId id) { return At(id); }, tolerances_, seed, options_.kernels, visit);
  return true;
}

TensorView GradientRunner::At(ValueId id) const {
  const auto found = tensors_.find(id);
  return found == tensors_.end() ? TensorView{} : found->second.view();
}

void GradientRunner::Watch(const Sample& sample,
                           FunctionRef<void(ValueId, const TensorView&)> visit) {
  runner_.ResetState();
  runner_.Run(ViewsOfSample(sample),
              [&](size_t tag, const TensorView& tensor) { visit(watched_[tag], tensor); });
}

}  // namespace octavo::quantize
