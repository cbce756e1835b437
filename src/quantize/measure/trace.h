#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "base/function_ref.h"
#include "graph/graph.h"
#include "quantize/measure/fidelity.h"
#include "runtime/runner.h"

// Running parts of a graph, from the values that a whole run gave.
namespace octavo::quantize {

// For budgets. A size that depends on the data counts as its default.
uint64_t EstimatedBytes(const Value& value);

// The nodes that really run on inputs like `sample`. Only sizes that depend on the data stay open.
// Values keep their ids.
Graph AsRun(Graph graph, std::span<const TensorView> sample, uint64_t max_memory);

// Whether a graph from AsRun takes this sample too.
bool Takes(const Graph& graph, std::span<const Tensor> sample);

// The nodes that compute some values, in order, and the values that they start from.
struct Segment {
  std::vector<int> nodes;
  std::vector<ValueId> sources;
};

// Walks back from `ends` until it meets sources or the graph's inputs.
Segment FindSegment(const Graph& graph, const std::vector<int>& producers,
                    std::vector<ValueId> ends, FunctionRef<bool(ValueId)> is_source);

// Some nodes of a graph from AsRun, ready to run.
class Subgraph {
 public:
  Subgraph(const Graph& graph, const std::vector<int>& nodes, const std::vector<ValueId>& outputs,
           const RunOptions& options,
           std::shared_ptr<const WeightStore> weights = std::make_shared<WeightStore>());

  // What the nodes read and do not compute.
  const std::vector<ValueId>& inputs() const { return inputs_; }
  // Starts from fresh state. The results stay valid until the next call.
  std::span<const TensorView> Run(FunctionRef<TensorView(ValueId)> input);

 private:
  std::vector<ValueId> inputs_;
  Runner runner_;
};

// Every value of a graph from AsRun, for a few samples.
class Trace {
 public:
  Trace(Graph graph, std::span<const std::vector<Tensor>> samples, RunOptions options);

  const Graph& graph() const { return graph_; }
  const std::vector<int>& producers() const { return producers_; }
  const RunOptions& options() const { return options_; }
  size_t samples() const { return values_.size(); }
  TensorView At(size_t sample, ValueId id) const;

  // It packs no weights again.
  Subgraph Part(const std::vector<int>& nodes, const std::vector<ValueId>& outputs) const;

  // What becomes of the outputs if one value is replaced. Only the nodes after it run.
  Fidelity Resume(ValueId id, FunctionRef<Tensor(size_t sample)> replacement) const;

 private:
  Graph graph_;
  std::vector<int> producers_;
  RunOptions options_;
  std::shared_ptr<const WeightStore> weights_ = std::make_shared<WeightStore>();
  // For each value that is not constant, its place among a sample's tensors.
  std::vector<int> places_;
  std::vector<std::vector<Tensor>> values_;
};

}  // namespace octavo::quantize
