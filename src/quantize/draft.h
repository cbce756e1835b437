#pragma once

#include <algorithm>
#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include "graph/graph.h"
#include "octavo/quantize.h"
#include "quantize/calibrate/range.h"
#include "quantize/calibrate/sample_runner.h"
#include "quantize/plan/grid.h"
#include "quantize/plan/parameters.h"
#include "quantize/plan/plan.h"

namespace octavo::quantize {

// What stands in for a layer's float weights and bias once they are rounded with care, or trained.
struct TunedLayer {
  // Real values in the layout of the layer's own. Each weight goes to the nearest step of its grid.
  std::vector<float> weights;
  std::vector<float> bias;
  // One, or one for each output channel.
  std::vector<Grid> grids;
};

// Everything that is decided about a quantization, before the graph is rewritten. Training and the
// search for mixed precision start from one and change it.
struct Draft {
  // The model's own function in float: prepared, and with its channels equalized. Every layer with
  // constant weights has a bias. Layers may share constants. Its outputs are SteadyOutputs, and
  // the nodes that lead on to the model's own stay in it.
  Graph graph;
  Plan plan;
  // For each value, the extremes that it reached. int16 tensors cover these.
  std::vector<Range> extremes;
  // For each value, what an 8-bit tensor covers. A group of the plan covers those of all members.
  std::vector<Range> ranges;
  // For each node. One without grids for its present type has its own weights rounded to the
  // nearest step.
  std::vector<TunedLayer> layers;
  // A bounded number of the calibration samples, in an order that is as good as random. The last
  // `held_out` only ever judge a step, and nothing is fitted to them.
  std::vector<Sample> samples;
  size_t held_out = 0;
  // Those that have more precision than the recipe gave them.
  std::vector<RaisedLayer> raised;
  std::vector<std::string> warnings;

  std::span<const Sample> fitting_samples() const {
    return std::span(samples).first(samples.size() - held_out);
  }
  std::span<const Sample> held_out_samples() const { return std::span(samples).last(held_out); }
  // These may show a rare failure that the held-out ones lack.
  std::span<const Sample> checking_samples() const {
    constexpr size_t kMost = 64;
    return fitting_samples().first(std::min(fitting_samples().size(), kMost));
  }
  std::span<const Sample> judging_samples() const {
    return held_out > 0 ? held_out_samples() : samples;
  }
};

// The grids of weights that are stored like this.
std::vector<Grid> GridsOf(const Encoding& weights);

// The draft's graph with the tuned weights and biases as new constants, and how each of its
// tensors is stored. Nodes and values keep their indices.
struct EncodedDraft {
  Graph graph;
  Parameters parameters;
};
EncodedDraft EncodeDraft(const Draft& draft, std::span<const ValueId> outputs = {});
// The same with float inputs and outputs, as the samples and the float model have them.
EncodedDraft WithFloatIo(EncodedDraft encoded);

// The graph to write, with these outputs or else the draft's. Values keep their ids, and nodes
// their order.
Graph IntegerGraph(const Draft& draft, std::span<const ValueId> outputs = {});

}  // namespace octavo::quantize
