#include "quantize/ladder/ascent.h"

#include <algorithm>
#include <queue>
#include <set>
#include <tuple>

#include "ops/kinds.h"
#include "quantize/targets/integer_form.h"

namespace octavo::quantize {
namespace {

// Doubling the weights' bytes counts as this share more time.
constexpr double kCostOfSize = 0.5;
// Raising every node costs this share more, however small they are.
constexpr double kCostOfNodes = 0.02;

class AscentPlanner {
 public:
  AscentPlanner(const Draft& draft, const std::vector<bool>& free,
                std::span<const NoiseSource> sources, const Costs& costs, Precision highest)
      : draft_(draft),
        highest_(highest),
        free_(free),
        sources_(sources),
        costs_(costs),
        sources_of_(free.size()),
        cycles_(costs.TotalCycles(draft.plan)) {
    for (size_t node = 0; node < free.size(); ++node) {
      rungs_.push_back(RungOf(draft.plan, node));
      bytes_ += costs.WeightBytes(node, rungs_[node]);
      if (IsIntegerProduct(node)) ++integer_products_;
    }
    for (size_t source = 0; source < sources.size(); ++source) {
      for (const size_t node : sources[source].nodes) sources_of_[node].push_back(source);
    }
  }

  std::vector<AscentStep> Plan() {
    std::vector<AscentStep> steps = {{.cycles = cycles_, .bytes = bytes_}};
    for (size_t source = 0; source < sources_.size(); ++source) Offer(source);
    std::vector<double> gains;
    while (!offers_.empty()) {
      const auto [worth, source, rung] = offers_.top();
      offers_.pop();
      const Move move = MoveFor(source, rung);
      // If its worth has changed, it has been offered again.
      if (move.worth != worth) continue;
      steps.push_back(
          {move.raised, 0, steps.back().cycles + move.cycles, steps.back().bytes + move.bytes});
      gains.push_back(move.gain);
      Apply(move);
    }
    // From the end, since a difference of sums would lose the small harm that is left there.
    for (size_t source = 0; source < sources_.size(); ++source) steps.back().harm += Harm(source);
    for (size_t step = gains.size(); step-- > 0;)
      steps[step].harm = steps[step + 1].harm + gains[step];
    return steps;
  }

 private:
  struct Move {
    std::vector<std::pair<size_t, Precision>> raised;
    double gain = 0;
    double cycles = 0;
    double bytes = 0;
    double worth = 0;
  };

  bool IsIntegerProduct(size_t node) const {
    return rungs_[node] != Precision::kFloat && SumsProducts(draft_.graph.nodes[node]);
  }

  double Harm(size_t source) const {
    Precision lowest = Precision::kFloat;
    for (const size_t node : sources_[source].nodes) lowest = std::min(lowest, rungs_[node]);
    return sources_[source].harm[static_cast<size_t>(lowest)];
  }

  // The lowest rung from `wanted` up that the node has, or its own.
  Precision Reachable(size_t node, Precision wanted) const {
    const TargetDescription& target = *draft_.plan.target;
    if (!free_[node] || wanted <= rungs_[node]) return rungs_[node];
    if (wanted == Precision::kInt8 ||
        (wanted == Precision::kInt16 && IntegerType(target, draft_.graph, draft_.graph.nodes[node],
                                                    DataType::kInt16) == DataType::kInt16)) {
      return wanted;
    }
    return target.allows_float ? Precision::kFloat : rungs_[node];
  }

  std::set<size_t> SourcesTouching(const Move& move) const {
    std::set<size_t> touched;
    for (const auto& [node, rung] : move.raised)
      touched.insert(sources_of_[node].begin(), sources_of_[node].end());
    return touched;
  }

  Move MoveFor(size_t source, Precision wanted) {
    Move move;
    int64_t floated = 0;
    for (const size_t node : sources_[source].nodes) {
      const Precision from = rungs_[node];
      const Precision to = Reachable(node, wanted);
      if (to == from) continue;
      move.raised.emplace_back(node, to);
      move.cycles += costs_.Cycles(node, to) - costs_.Cycles(node, from);
      move.bytes += costs_.WeightBytes(node, to) - costs_.WeightBytes(node, from);
      if (to == Precision::kFloat && IsIntegerProduct(node)) ++floated;
    }
    if (move.raised.empty() || (floated > 0 && floated == integer_products_)) return {};
    const auto exchange_rungs = [&] {
      for (auto& [node, rung] : move.raised) std::swap(rungs_[node], rung);
    };
    for (const size_t touched : SourcesTouching(move)) {
      const double before = Harm(touched);
      exchange_rungs();
      move.gain += before - Harm(touched);
      exchange_rungs();
    }
    const double nodes = static_cast<double>(move.raised.size()) / std::ssize(rungs_);
    move.worth = move.gain / (std::max(move.cycles, 0.0) / cycles_ +
                              kCostOfSize * move.bytes / bytes_ + kCostOfNodes * nodes);
    return move;
  }

  void Offer(size_t source) {
    for (const Precision rung : {Precision::kInt8, Precision::kInt16, Precision::kFloat}) {
      if (rung > highest_) break;
      if (const double worth = MoveFor(source, rung).worth; worth > 0)
        offers_.emplace(worth, source, rung);
    }
  }

  void Apply(const Move& move) {
    for (const auto& [node, rung] : move.raised) {
      if (rung == Precision::kFloat && IsIntegerProduct(node)) --integer_products_;
      rungs_[node] = rung;
    }
    std::set<size_t> changed;
    for (const size_t source : SourcesTouching(move)) {
      for (const size_t node : sources_[source].nodes)
        changed.insert(sources_of_[node].begin(), sources_of_[node].end());
    }
    for (const size_t source : changed) Offer(source);
  }

  const Draft& draft_;
  Precision highest_;
  const std::vector<bool>& free_;
  std::span<const NoiseSource> sources_;
  const Costs& costs_;
  std::vector<std::vector<size_t>> sources_of_;
  // Of the whole model at the start.
  double cycles_;
  double bytes_ = 1;
  std::vector<Precision> rungs_;
  int64_t integer_products_ = 0;
  std::priority_queue<std::tuple<double, size_t, Precision>> offers_;
};

}  // namespace

std::vector<AscentStep> PlanAscent(const Draft& draft, const std::vector<bool>& free,
                                   std::span<const NoiseSource> sources, const Costs& costs,
                                   Precision highest) {
  return AscentPlanner(draft, free, sources, costs, highest).Plan();
}

}  // namespace octavo::quantize
