#include "quantize/plan/mixed.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <optional>
#include <utility>

#include "base/error.h"
#include "base/spelling.h"
#include "ops/kinds.h"
#include "quantize/plan/mixed_trials.h"
#include "quantize/targets/integer_form.h"
#include "quantize/tune/tuning.h"

namespace octavo::quantize {
namespace {

// For each node, the least precision that it is to have. kInt4 leaves it as it is.
using Floors = std::vector<Precision>;

// The search stops taking layers back after this many trials, or fewer for a large model.
constexpr Bounds<int64_t> kLoweringTrials{24, 160};
// In dB. Of many trials near the target, those that pass are partly lucky, and do worse on new
// data.
constexpr double kSearchMargin = 1;

NodePrecision AtLeast(NodePrecision own, Precision floor) {
  if (floor == Precision::kInt4 || own.activations == DataType::kFloat32) return own;
  if (floor == Precision::kInt8) return {own.activations};
  return ToNodePrecision(floor, ActivationType::kInt8);
}

// The nodes that no pattern names: only those keep their precision whatever the patterns ask for.
std::vector<bool> FindUnnamedNodes(const Graph& graph, QuantizeOptions options) {
  const auto asking = [&](Precision precision) {
    for (LayerPrecision& rule : options.precisions) rule.precision = precision;
    return ChoosePrecisions(graph, options);
  };
  const std::vector<NodePrecision> narrow = asking(Precision::kInt4);
  const std::vector<NodePrecision> wide = asking(Precision::kFloat);
  std::vector<bool> unnamed(narrow.size());
  for (size_t index = 0; index < unnamed.size(); ++index)
    unnamed[index] = narrow[index] == wide[index];
  return unnamed;
}

class PrecisionSearch {
 public:
  PrecisionSearch(Draft& draft, const QuantizeOptions& options)
      : draft_(draft),
        options_(options),
        plan_(draft.plan),
        tunings_{{draft.plan, draft.layers}},
        unraised_(plan_.types.size(), Precision::kInt4),
        held_out_(draft.graph, draft.held_out > 0 ? draft.held_out_samples() : draft.samples,
                  options.run) {
    const std::vector<bool> unnamed = FindUnnamedNodes(draft.graph, options);
    for (size_t index = 0; index < unnamed.size(); ++index) {
      const bool is_free = unnamed[index] && SetsPrecision(draft.graph, draft.graph.nodes[index]);
      if (is_free && plan_.is_integer(index)) candidates_.push_back(index);
    }
  }

  MixedPrecision Run() {
    // A search that went by the held-out samples alone would stop at its first stroke of luck.
    if (draft_.held_out > 0) others_.emplace(draft_.graph, draft_.fitting_samples(), options_.run);
    MixedPrecision result = Describe(unraised_);
    if (result.met && Meets(unraised_)) return result;
    std::optional<Floors> found = Search(kSearchMargin);
    if (!found && options_.min_sqnr) found = Search(0);
    if (found) return Describe(*found);

    const Floors wide = Raised(unraised_, candidates_, Precision::kInt16);
    Retune(wide);
    MixedPrecision widest = Describe(wide);
    return widest.met || widest.sqnr_db > result.sqnr_db ? widest : Describe(unraised_);
  }

 private:
  struct Tuning {
    Plan plan;
    std::vector<TunedLayer> layers;
  };

  // Whether a floor is a step up for the node from the floor below.
  bool Lifts(size_t index, Precision floor) const {
    if (floor == Precision::kInt8) return plan_.four_bit[index];
    return floor != Precision::kInt16 ||
           (plan_.types[index] != DataType::kInt16 &&
            IntegerType(*plan_.target, draft_.graph, draft_.graph.nodes[index], DataType::kInt16) ==
                DataType::kInt16);
  }

  Precision Below(size_t index, Precision floor) const {
    do {
      floor = static_cast<Precision>(static_cast<int>(floor) - 1);
    } while (!Lifts(index, floor));
    return floor;
  }

  Floors Raised(Floors floors, std::span<const size_t> nodes, Precision floor) const {
    for (const size_t index : nodes) {
      if (Lifts(index, Precision::kInt8)) floors[index] = std::max(floors[index], Precision::kInt8);
      if (Lifts(index, floor)) floors[index] = std::max(floors[index], floor);
    }
    return floors;
  }

  // Tuning anew is quick, but no match for the rounding that the draft came with.
  bool is_learned() const { return options_.effort == Effort::kBest; }

  // Each layer takes its latest tuning for weights of the type that it now has, or its learned one.
  void Apply(const Floors& floors) {
    draft_.plan = plan_;
    draft_.layers = tunings_[0].layers;
    if (floors == unraised_) return;
    std::vector<NodePrecision> precisions(floors.size());
    std::ranges::transform(plan_.precisions, floors, precisions.begin(), AtLeast);
    std::vector<TunedLayer> layers(floors.size());
    for (const Tuning& tuning : tunings_) {
      draft_.plan = tuning.plan;
      draft_.layers = tuning.layers;
      Replan(draft_, precisions, options_);
      for (size_t index = 0; index < layers.size(); ++index) {
        if (draft_.layers[index].grids.empty()) continue;
        if (layers[index].grids.empty() || !is_learned())
          layers[index] = std::move(draft_.layers[index]);
      }
    }
    draft_.layers = std::move(layers);
  }

  // Layers are tuned to make up for the errors of those before them, which raising takes away.
  // Returns whether anything was tuned.
  bool Retune(const Floors& floors) {
    if (options_.effort == Effort::kFast || draft_.held_out == 0) return false;
    Apply(floors);
    TuneLayers(draft_, options_);
    tunings_.push_back({draft_.plan, draft_.layers});
    tried_.clear();
    return true;
  }

  bool Suffices(const Fidelity& fidelity, double margin) const {
    if (options_.min_agreement && !fidelity.agreement()) {
      Fail("{} needs a model whose only output holds class scores; use {}",
           OptionName("min_agreement"), OptionName("min_sqnr"));
    }
    return fidelity.sqnr_db() >= options_.min_sqnr.value_or(-INFINITY) + margin &&
           fidelity.agreement().value_or(0) >= options_.min_agreement.value_or(0);
  }

  bool Meets(const Floors& floors) {
    const auto [entry, is_new] = tried_.try_emplace(floors);
    if (!is_new) return entry->second;
    if (options_.progress) options_.progress("raising layers", std::ssize(tried_), 0);
    Apply(floors);
    const Graph integer = IntegerGraph(draft_);
    Runner runner(integer, options_.run);
    return entry->second = Suffices(held_out_.Grade(integer, runner), margin_) &&
                           (!others_ || Suffices(others_->Grade(integer, runner), margin_));
  }

  // Whether a product is still integer, if any was.
  bool IsStillQuantized(const Floors& floors) const {
    const auto multiplies = [&](size_t index) {
      return plan_.is_integer(index) && SumsProducts(draft_.graph.nodes[index]);
    };
    bool any_product = false;
    for (size_t index = 0; index < floors.size(); ++index) {
      if (multiplies(index) && floors[index] != Precision::kFloat) return true;
      any_product = any_product || multiplies(index);
    }
    return !any_product && std::ranges::any_of(candidates_, [&](size_t index) {
      return floors[index] != Precision::kFloat;
    });
  }

  std::vector<size_t> MostHarmfulFirst(const std::vector<double>& harm, Precision floor) const {
    std::vector<size_t> order = candidates_;
    std::erase_if(order, [&](size_t index) { return !Lifts(index, floor); });
    std::ranges::sort(order, {}, [&](size_t index) { return std::pair(-harm[index], index); });
    return order;
  }

  // Bisects for the fewest of `order`, from its start, that meet the target when they are raised.
  std::optional<Floors> RaiseFirst(const Floors& start, std::vector<size_t> order,
                                   Precision floor) {
    // If all would be float, the least harmful product is spared.
    for (size_t place = order.size();
         !IsStillQuantized(Raised(start, order, floor)) && place-- > 0;) {
      if (SumsProducts(draft_.graph.nodes[order[place]]) || place == 0)
        order.erase(order.begin() + place);
    }
    const auto first = [&](size_t count) {
      return Raised(start, std::span(order).first(count), floor);
    };
    if (order.empty() || !Meets(first(order.size()))) return std::nullopt;
    size_t too_few = 0;
    size_t enough = order.size();
    while (enough - too_few > 1) {
      const size_t middle = std::midpoint(too_few, enough);
      (Meets(first(middle)) ? enough : too_few) = middle;
    }
    return first(enough);
  }

  // Takes back what is not needed, from the least harmful layer on, and the dearest steps first.
  // Several layers go at once for as long as that works, since most were only raised with the rest.
  Floors Lowered(Floors floors, const std::vector<double>& harm, int64_t trials) {
    const std::vector<size_t> order = MostHarmfulFirst(harm, Precision::kFloat);
    const int64_t last_trial = std::ssize(tried_) + trials;
    for (const Precision from : {Precision::kFloat, Precision::kInt16, Precision::kInt8}) {
      std::vector<size_t> left = order;
      std::erase_if(left, [&](size_t index) { return floors[index] != from; });
      for (size_t batch = 1; !left.empty() && std::ssize(tried_) < last_trial;) {
        batch = std::min(batch, left.size());
        Floors lower = floors;
        for (const size_t index : std::span(left).last(batch)) lower[index] = Below(index, from);
        const bool holds = Meets(lower);
        if (holds) floors = std::move(lower);
        if (holds || batch == 1) left.resize(left.size() - batch);
        batch = holds ? 2 * batch : 1;
      }
    }
    return floors;
  }

  Floors Refined(const Floors& found, const std::vector<double>& harm, int64_t trials) {
    Floors floors = Lowered(found, harm, trials / 2);
    if (!is_learned() && Retune(floors) && !Meets(floors)) {
      tunings_.pop_back();
      tried_.clear();
    }
    return Lowered(std::move(floors), harm, trials / 2);
  }

  std::optional<Floors> Search(double margin) {
    margin_ = margin;
    tried_.clear();
    const Trace trace = TraceForRanking(draft_, options_.run);
    const int64_t trials = std::clamp(AffordableSamples(trace.graph()), kLoweringTrials.lowest,
                                      kLoweringTrials.highest);
    const auto measure = [&](const Floors& floors) {
      Apply(floors);
      return MeasureHarm(draft_, trace, IntegerGraph(draft_), options_.progress);
    };
    const Floors eight_bit = Raised(unraised_, candidates_, Precision::kInt8);
    const bool narrow = eight_bit != unraised_;
    if (narrow) Retune(eight_bit);
    if (narrow && Meets(eight_bit)) {
      const std::vector<double> harm = measure(unraised_).own;
      const auto found =
          RaiseFirst(unraised_, MostHarmfulFirst(harm, Precision::kInt8), Precision::kInt8);
      return Refined(found.value_or(eight_bit), harm, trials);
    }
    const std::vector<double> harm = measure(eight_bit).with_operands;
    auto found =
        RaiseFirst(eight_bit, MostHarmfulFirst(harm, Precision::kInt16), Precision::kInt16);
    if (found) return Refined(*found, harm, trials);
    // What is left at 16 bits is mostly the rounding of weights, which only float takes away.
    const Floors wide = Raised(eight_bit, candidates_, Precision::kInt16);
    found =
        RaiseFirst(wide, MostHarmfulFirst(measure(wide).own, Precision::kFloat), Precision::kFloat);
    if (found) return Refined(*found, harm, trials);
    return std::nullopt;
  }

  // Also leaves the draft with these floors.
  MixedPrecision Describe(const Floors& floors) {
    Apply(floors);
    const Graph integer = IntegerGraph(draft_);
    Runner runner(integer, options_.run);
    const Fidelity fidelity = held_out_.Grade(integer, runner);
    MixedPrecision result{Suffices(fidelity, 0), held_out_.samples(), fidelity.sqnr_db(),
                          fidelity.agreement()};
    for (size_t index = 0; index < floors.size(); ++index) {
      const Node& node = draft_.graph.nodes[index];
      if (floors[index] == Precision::kInt4) continue;
      result.raised.push_back(
          {NodeName(draft_.graph, node), std::string(node.op->name), floors[index]});
    }
    return result;
  }

  Draft& draft_;
  const QuantizeOptions& options_;
  // As the draft was at the start.
  const Plan plan_;
  // The first is from the start too.
  std::vector<Tuning> tunings_;
  const Floors unraised_;
  Examination held_out_;
  std::optional<Examination> others_;
  std::vector<size_t> candidates_;
  // How far a trial must pass the SQNR that is asked for.
  double margin_ = 0;
  std::map<Floors, bool> tried_;
};

}  // namespace

std::optional<MixedPrecision> MeetTarget(Draft& draft, const QuantizeOptions& options,
                                         std::vector<std::string>& warnings) {
  if (!options.min_sqnr && !options.min_agreement) return std::nullopt;
  if (!std::isfinite(options.min_sqnr.value_or(0))) Fail("the SQNR to reach must be finite");
  if (const double share = options.min_agreement.value_or(0); !(share >= 0 && share <= 1)) {
    Fail("the agreement to reach must be from 0 to 100%, not {:g}%", 100 * share);
  }
  if (draft.samples.empty())
    Fail("no sample was small enough to keep, so a target cannot be checked");
  MixedPrecision result = PrecisionSearch(draft, options).Run();
  if (!result.met) {
    warnings.push_back(
        Format("the target cannot be met by a quantized model: this one reaches {:.1f} dB{}",
               result.sqnr_db,
               result.agreement ? Format(" and {:.1f}% agreement", 100 * *result.agreement) : ""));
  }
  return result;
}

}  // namespace octavo::quantize
