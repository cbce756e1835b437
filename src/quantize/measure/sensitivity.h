#pragma once

#include <map>
#include <optional>
#include <span>
#include <vector>

#include "graph/graph.h"
#include "octavo/data.h"
#include "quantize/measure/counterpart.h"
#include "quantize/measure/fidelity.h"
#include "quantize/measure/trace.h"

// What each layer of a quantized graph does to the outputs. Its own error says little about that:
// later layers may amplify the error, or average it away.
namespace octavo::quantize {

// A graph from AsRun, and for each of its values the counterpart in a Trace, if it has one. Every
// input must.
struct MatchedGraph {
  Graph graph;
  std::vector<int> producers;
  std::vector<Counterpart> counterparts;
  // For each matched value, whether its rounding is an error of the layer that writes it. If not,
  // it is one of each layer that reads it.
  std::vector<bool> rounded_by_writer;

  explicit MatchedGraph(Graph as_run);

  bool is_matched(ValueId id) const { return counterparts[id].id != kAbsent; }
  // The nodes that compute a value from the nearest other matched ones.
  Segment LayerOf(ValueId id) const;
  // The trace's values for a matched tensor, as this graph stores them.
  Tensor Fetch(const Trace& trace, size_t sample, ValueId id) const;
  std::map<ValueId, Tensor> FetchAll(const Trace& trace, size_t sample,
                                     std::span<const ValueId> ids) const;
};

struct LayerEffect {
  // In the layer's result.
  Energy own;
  double seconds = 0;
  // With only this layer quantized: the ratio of noise to signal, summed over the outputs' parts,
  // and that of the worst part.
  double noise = 0;
  double worst_noise = 0;
  // Those two come from gradients, and there is no agreement.
  bool estimated = false;
  std::optional<double> agreement;
};

// Runs each layer that gives one of these matched values on the trace's values. The trace's graph
// is resumed from the results of the most harmful few, so the time is linear in the layers.
std::vector<LayerEffect> MeasureLayers(const Trace& trace, const MatchedGraph& quantized,
                                       std::span<const ValueId> results, const Progress& progress);

// A layer's own error on the first sample.
Energy GlanceAtLayer(const Trace& trace, const MatchedGraph& quantized, ValueId result);

// How many samples that can take, for a float graph from AsRun. None if one is past the limit on
// memory.
int64_t AffordableSamples(const Graph& graph, const RunOptions& options);

}  // namespace octavo::quantize
