#include "compare/matcher.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>
#include <string>
#include <unordered_map>
#include <utility>

#include "compare/gain_flow.h"
#include "compare/gains.h"
#include "compare/roundings.h"
#include "data/values.h"
#include "ops/elementwise/arithmetic.h"
#include "ops/elementwise/conversion.h"
#include "ops/kinds.h"
#include "ops/reduction/normalization.h"
#include "quantize/plan/plan.h"

namespace octavo::report {
namespace {

constexpr size_t kFewestMatchingSamples = 2;
constexpr size_t kMostMatchingSamples = 16;
constexpr size_t kMostCandidates = 32;
// The search follows so many values that lie too deep, to rule out the sums that they lead to.
constexpr int kMostValuesTooDeep = 64;
// All in dB. Values alone make a match from this SQNR, which is a correlation of about 0.87.
constexpr double kPlausibleSqnr = 6;
// From this one, no other order of the axes is tried.
constexpr double kConvincingSqnr = 15;
// From this one, no gains are fitted to the values.
constexpr double kCloseSqnr = 40;
constexpr double kIdenticalSqnr = 100;
// What an equal name or an equal place in the graph counts for, and what fitted gains cost.
constexpr double kMatchHint = 3;
// What it costs to do without the gains that the graph implies.
constexpr double kImpliedGainsHint = 1;

struct Match {
  quantize::Counterpart counterpart;
  double sqnr_db = -INFINITY;
  double score = -INFINITY;
  std::string_view basis;
  // It has the same place in the graph, and convincing values.
  bool firm = false;
};

// One model may do in several nodes what the other does in one. So a match is provisional, and
// passes to a later node that fits better, until a layer that mixes channels has read it.
class Matcher {
 public:
  Matcher(const quantize::Trace& trace, quantize::MatchedGraph& quantized)
      : trace_(trace),
        original_(trace.graph()),
        original_producers_(trace.producers()),
        quantized_(quantized),
        graph_(quantized.graph),
        samples_(
            std::min(trace.samples(), std::clamp(trace.samples() / kMostMatchingSamples,
                                                 kFewestMatchingSamples, kMostMatchingSamples))),
        states_(graph_.values.size()),
        gains_(graph_.values.size()),
        holders_(original_.values.size(), kAbsent),
        original_readers_(original_.values.size()),
        reader_counts_(quantize::CountValueReaders(graph_)),
        rounds_for_readers_(RoundsForReaders(graph_)) {
    for (int index = 0; index < std::ssize(original_.nodes); ++index) {
      const Node& node = original_.nodes[index];
      for (const ValueId id : node.inputs) {
        if (id != kAbsent) original_readers_[id].push_back(index);
      }
      for (const ValueId id : node.outputs) named_.emplace(original_.values[id].name, id);
      if (!node.outputs.empty()) named_.emplace(node.name, node.outputs[0]);
    }
    named_.erase("");
    for (const ValueId id : graph_.inputs) {
      const bool named = graph_.values[id].name == original_.values[TwinOf(id)].name;
      states_[id].basis = named ? "name" : "structure";
      Settle(id);
    }
  }

  void Visit(int index) {
    const Node& node = graph_.nodes[index];
    const quantize::Segment before =
        quantize::FindSegment(graph_, quantized_.producers, node.inputs,
                              [&](ValueId id) { return quantized_.is_matched(id); });
    if (SumsProducts(node)) {
      bool changed = false;
      for (const ValueId id : before.sources) changed = Settle(id) || changed;
      if (changed) std::ranges::for_each(before.nodes, [&](int earlier) { Compute(earlier); });
    }
    Compute(index);
    PassGains(
        graph_, index, [&](ValueId id) { return states_[id].samples[0].view(); }, trace_.options(),
        gains_);
    if (OnlyCarries(node) && !RoundsInput(node, before)) return;
    for (const ValueId id : node.outputs) {
      const Value& value = graph_.values[id];
      // A size that is still open depends on the data.
      const bool has_values = value.has_fixed_shape() && value.type.shape.count() > 0;
      if (has_values && quantize::HoldsReals(InfoOf(value))) MatchValue(id);
    }
  }

  std::vector<std::string_view> Bases() const {
    std::vector<std::string_view> bases(states_.size());
    std::ranges::transform(states_, bases.begin(), &State::basis);
    return bases;
  }

 private:
  struct State {
    std::vector<Tensor> samples;
    // Its samples are the float model's, and its match is final.
    bool settled = false;
    double sqnr_db = 0;
    std::string_view basis;
    bool firm = false;
  };

  ValueId TwinOf(ValueId id) const { return quantized_.counterparts[id].id; }

  // Whether the node rounds a float input for all that read it.
  bool RoundsInput(const Node& node, const quantize::Segment& before) const {
    const auto only_leads_here = [&](int index) {
      const Node& earlier = graph_.nodes[index];
      return (OnlyCarries(earlier) || IsChannelFactor(graph_, earlier)) &&
             earlier.outputs.size() == 1 && reader_counts_[earlier.outputs[0]] == 1;
    };
    if (node.op != &ops::kQuantize || rounds_for_readers_ || before.sources.size() != 1)
      return false;
    const ValueId source = before.sources[0];
    return quantized_.producers[source] < 0 && reader_counts_[source] == 1 &&
           graph_.values[source].type.quantization.empty() &&
           std::ranges::all_of(before.nodes, only_leads_here);
  }

  bool IsOpen(ValueId candidate) const {
    return holders_[candidate] == kAbsent || !states_[holders_[candidate]].settled;
  }

  bool Settle(ValueId id) {
    State& state = states_[id];
    if (std::exchange(state.settled, true)) return false;
    state.samples.clear();
    for (size_t sample = 0; sample < samples_; ++sample) {
      state.samples.push_back(quantized_.Fetch(trace_, sample, id));
    }
    return true;
  }

  void Compute(int index) {
    const std::vector<ValueId>& results = graph_.nodes[index].outputs;
    quantize::Subgraph node(graph_, {index}, results, trace_.options());
    for (const ValueId id : results) states_[id].samples.clear();
    for (size_t sample = 0; sample < samples_; ++sample) {
      const auto views = node.Run([&](ValueId id) { return states_[id].samples[sample].view(); });
      for (size_t slot = 0; slot < results.size(); ++slot) {
        states_[results[slot]].samples.emplace_back(views[slot]);
      }
    }
  }

  // The counterpart of the layer's last source, and what follows it through no more mixing nodes
  // than the layer has.
  std::vector<ValueId> Candidates(const quantize::Segment& layer) const {
    if (layer.sources.empty()) return {};
    const ValueId start = TwinOf(std::ranges::max(
        layer.sources, {}, [&](ValueId id) { return original_producers_[TwinOf(id)]; }));
    const int64_t allowed = std::ranges::count_if(
        layer.nodes, [&](int index) { return SumsProducts(graph_.nodes[index]); });
    std::vector<ValueId> found;
    if (IsOpen(start)) found.push_back(start);
    std::map<ValueId, int64_t> depths = {{start, 0}};
    std::set<int> pending;
    const auto follow = [&](ValueId id) {
      for (const int reader : original_readers_[id]) {
        if (pending.size() == kMostCandidates * kMostCandidates) break;
        // The layer's firm siblings lead nowhere that it could be.
        const std::vector<ValueId>& results = original_.nodes[reader].outputs;
        const ValueId holder = results.empty() ? kAbsent : holders_[results[0]];
        const bool taken = holder != kAbsent && states_[holder].firm;
        if (!taken || original_readers_[id].size() <= kMostCandidates) pending.insert(reader);
      }
    };
    follow(start);
    for (int too_deep = 0; !pending.empty() && found.size() < kMostCandidates;) {
      const Node& node = original_.nodes[pending.extract(pending.begin()).value()];
      int64_t depth = 0;
      for (const ValueId id : node.inputs) {
        if (depths.contains(id)) depth = std::max(depth, depths[id] + (SumsProducts(node) ? 1 : 0));
      }
      for (const ValueId id : node.outputs) {
        depths[id] = depth;
        if (depth <= allowed && IsOpen(id)) found.push_back(id);
        if (depth <= allowed || ++too_deep <= kMostValuesTooDeep) follow(id);
      }
    }
    return found;
  }

  template <class Reals>
  std::vector<float> AllSamples(const Reals& reals_of) const {
    std::vector<float> all;
    for (size_t sample = 0; sample < samples_; ++sample) {
      const std::vector<float> reals = reals_of(sample);
      all.insert(all.end(), reals.begin(), reals.end());
    }
    return all;
  }

  // The gains that a value should have, judging by the graphs.
  Gains ImpliedGains(ValueId id, ValueId candidate) const {
    const Node& node = graph_.nodes[quantized_.producers[id]];
    const int producer = original_producers_[candidate];
    if (producer < 0) return Definite(gains_[id]);
    const Node& other = original_.nodes[producer];
    if (node.op->scales == ScaleRule::kWeighted) {
      return GainsFromWeights(original_, other, graph_, node, Definite(gains_[node.inputs[0]]));
    }
    if (node.op == &ops::kLayerNorm || node.op == &ops::kMul) {
      return GainsFromFactors(original_, other, graph_, node, gains_[id]);
    }
    return Definite(gains_[id]);
  }

  // The order and the gains under which a candidate is most like `actual`.
  Match Fit(ValueId id, ValueId candidate, const quantize::Segment& layer,
            const std::vector<float>& actual) const {
    const Shape& shape = graph_.values[id].type.shape;
    const TensorInfo info = InfoOf(original_.values[candidate]);
    Match best;
    if (!original_.values[candidate].has_fixed_shape()) return best;
    const auto expected = [&](const quantize::Counterpart& twin) {
      return AllSamples(
          [&](size_t sample) { return twin.Expected(trace_.At(sample, candidate), info); });
    };
    const auto consider = [&](const quantize::Counterpart& twin, double cost) {
      quantize::Energy energy;
      energy.Add(expected(twin), actual);
      const double sqnr_db = std::clamp(energy.sqnr_db(), 0.0, kIdenticalSqnr) - cost;
      if (sqnr_db > best.sqnr_db) best = {twin, sqnr_db};
    };
    const std::vector<quantize::AxisOrder> orders =
        quantize::PossibleOrders(info.default_shape, shape);
    if (orders.empty()) return best;
    const Gains implied = ImpliedGains(id, candidate);
    const bool is_product = SumsProducts(graph_.nodes[layer.nodes.back()]);
    for (const quantize::AxisOrder& order : orders) {
      consider({candidate, order, implied}, 0);
      if (!is_product && !implied.empty()) consider({candidate, order}, kImpliedGainsHint);
      if (!is_product && shape.rank() > 0 && best.sqnr_db < kCloseSqnr) {
        const auto gains = GainsFromValues(expected({candidate, order}), actual, shape.back());
        if (!gains.empty()) consider({candidate, order, gains}, kMatchHint);
      }
      if (best.sqnr_db >= kConvincingSqnr) break;
    }
    return best;
  }

  // Whether the candidate comes by the same operator from the counterparts of the layer's sources.
  bool HasSamePlace(ValueId candidate, const quantize::Segment& layer) const {
    const OpDef* op = graph_.nodes[layer.nodes.back()].op;
    const int producer = original_producers_[candidate];
    if (producer < 0) return op == &ops::kQuantize;
    if (original_.nodes[producer].op != op) return false;
    std::vector<ValueId> twins;
    for (const ValueId id : layer.sources) twins.push_back(TwinOf(id));
    const quantize::Segment other =
        quantize::FindSegment(original_, original_producers_, original_.nodes[producer].inputs,
                              [&](ValueId id) { return holders_[id] != kAbsent; });
    return std::ranges::is_permutation(twins, other.sources);
  }

  void MatchValue(ValueId id) {
    const quantize::Segment layer = quantized_.LayerOf(id);
    const TensorInfo info = InfoOf(graph_.values[id]);
    const std::vector<float> actual = AllSamples(
        [&](size_t sample) { return data::RealValues(states_[id].samples[sample].view(), info); });
    const Node& node = graph_.nodes[layer.nodes.back()];
    const bool is_factor = IsChannelFactor(graph_, node);
    Match best;
    const auto consider = [&](ValueId candidate) {
      const Value& value = original_.values[candidate];
      const ValueId holder = holders_[candidate];
      const int producer = original_producers_[candidate];
      if (!quantize::HoldsReals(InfoOf(value)) || (producer < 0) != OnlyCarries(node)) return;
      const bool named = !value.name.empty() && value.name == info.name;
      const bool placed = HasSamePlace(candidate, layer);
      if (is_factor && !placed) return;
      Match match = Fit(id, candidate, layer, actual);
      if (match.counterpart.id == kAbsent) return;
      // Factors of the quantizer's own would fit any other MUL of the same operand.
      if (is_factor && !named && !match.counterpart.gains.empty()) return;
      if (holder != kAbsent && match.sqnr_db <= states_[holder].sqnr_db) return;
      if (!named && !placed && match.sqnr_db < kPlausibleSqnr) return;
      match.basis = named ? "name" : placed ? "structure" : "values";
      match.score = match.sqnr_db + (named ? kMatchHint : 0) + (placed ? kMatchHint : 0);
      match.firm = placed && match.sqnr_db >= kConvincingSqnr;
      if (match.score > best.score) best = std::move(match);
    };
    // A namesake in the same place spares the search.
    for (const std::string& name : {info.name, node.name}) {
      const auto namesake = named_.find(name);
      if (!best.firm && namesake != named_.end() && holders_[namesake->second] == kAbsent &&
          HasSamePlace(namesake->second, layer)) {
        consider(namesake->second);
      }
    }
    if (!best.firm) std::ranges::for_each(Candidates(layer), consider);
    if (best.counterpart.id != kAbsent) Assign(id, std::move(best));
  }

  void Assign(ValueId id, Match match) {
    if (original_producers_[match.counterpart.id] >= 0) {
      const ValueId loser = std::exchange(holders_[match.counterpart.id], id);
      if (loser != kAbsent) {
        quantized_.counterparts[loser] = {};
        states_[loser].basis = {};
      }
    }
    gains_[id] = match.counterpart.gains;
    states_[id].firm = match.firm;
    quantized_.counterparts[id] = std::move(match.counterpart);
    states_[id].sqnr_db = match.sqnr_db;
    states_[id].basis = match.basis;
  }

  const quantize::Trace& trace_;
  const Graph& original_;
  const std::vector<int>& original_producers_;
  quantize::MatchedGraph& quantized_;
  const Graph& graph_;
  size_t samples_;
  std::vector<State> states_;
  // For each value, whether it is matched or not.
  std::vector<Gains> gains_;
  // For each value that the float graph computes, the one that is matched with it.
  std::vector<ValueId> holders_;
  std::vector<std::vector<int>> original_readers_;
  // The float graph's results, by their own names and their nodes'.
  std::unordered_map<std::string, ValueId> named_;
  std::vector<int> reader_counts_;
  bool rounds_for_readers_;
};

}  // namespace

std::vector<std::string_view> MatchValues(const quantize::Trace& trace,
                                          quantize::MatchedGraph& quantized,
                                          const Progress& progress) {
  Matcher matcher(trace, quantized);
  const int64_t nodes = std::ssize(quantized.graph.nodes);
  for (int index = 0; index < nodes; ++index) {
    matcher.Visit(index);
    if (progress) progress("matching layers", index + 1, nodes);
  }
  return matcher.Bases();
}

}  // namespace octavo::report
