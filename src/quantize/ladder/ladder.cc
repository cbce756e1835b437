#include "quantize/ladder/ladder.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "base/error.h"
#include "ops/kinds.h"

namespace octavo::quantize {
namespace {

// For the aim, the model may get slower until it has lost this share of its lead over float, or is
// only so many times as fast. This share more time is always spared.
constexpr double kSpareLead = 0.25;
constexpr double kLeastSpeedup = 1.45;
constexpr double kSpareTime = 0.02;
// Effort::kBest goes on until it has gained so many dB, or the time has grown by this share.
constexpr double kBestGain = 4;
constexpr double kBestTime = 0.15;
// With int4 weights it spends this share more bytes instead.
constexpr double kBestSize = 0.1;
// In dB. Gradients foretell the noise to about this, and tuning gains about as much.
constexpr double kDoubt = 3;
// The search goes to the top after so many trials that fall short.
constexpr int kMostBoldTrials = 3;
// For a goal that the user has set, or if it went far too high, it then looks for a lower step that
// suffices, in as many trials as these cycles of the float model pay for.
constexpr double kBisectingCycles = 2e10;
constexpr Bounds<double> kBisectingTrials{2, 10};
// Without a goal of the user's, it stops once no more than this share of the time is at stake.
constexpr double kWorthATrial = 0.15;

double Lowered(double harm, double decibels) { return harm * std::pow(10, -decibels / 10); }

// The nodes that no pattern names.
std::vector<bool> FindUnnamedNodes(const Graph& graph, const Recipe& recipe) {
  std::vector<bool> unnamed(graph.nodes.size(), true);
  for (size_t index = 0; index < unnamed.size(); ++index) {
    for (const LayerPrecision& rule : recipe.precisions) {
      if (MatchesNode(graph, graph.nodes[index], rule.pattern)) unnamed[index] = false;
    }
  }
  return unnamed;
}

NodePrecision AtRung(NodePrecision own, Precision rung) {
  return rung == Precision::kInt8 ? NodePrecision{own.activations}
                                  : ToNodePrecision(rung, ActivationType::kInt8);
}

}  // namespace

Ladder::Ladder(Draft& draft, const Examination& held_out, const Recipe& recipe)
    : draft_(draft), held_out_(held_out), recipe_(recipe), goal_(recipe) {}

void Ladder::PlanSteps(const Fidelity& fidelity, Precision highest) {
  start_ = draft_.plan;
  const Costs costs(draft_, recipe_.run.max_memory);
  steps_ = PlanAscent(
      draft_, FindUnnamedNodes(draft_.graph, recipe_),
      MeasureNoiseSources(draft_, goal_.Tolerances(fidelity, held_out_.samples()), recipe_), costs,
      highest);
  float_cycles_ = costs.FloatCycles();
}

bool Ladder::GoTo(size_t step, Precision highest) {
  std::vector<NodePrecision> precisions = start_.precisions;
  bool held = false;
  for (const AscentStep& taken : std::span(steps_).first(step + 1)) {
    for (const auto& [node, rung] : taken.raised) {
      const bool holds = rung > highest && SumsProducts(draft_.graph.nodes[node]);
      precisions[node] = AtRung(precisions[node], !holds                        ? rung
                                                  : start_.target->allows_int16 ? highest
                                                                                : Precision::kInt8);
      held = held || holds;
    }
  }
  draft_.plan = Replanned(draft_.graph, start_, std::move(precisions));
  return held;
}

size_t Ladder::FirstStepWith(double harm) const {
  size_t step = 0;
  while (step + 1 < steps_.size() && steps_[step].harm > harm) ++step;
  return step;
}

size_t Ladder::LastStepWithin(double cycles) const {
  size_t step = 0;
  while (step + 1 < steps_.size() && steps_[step + 1].cycles <= cycles) ++step;
  return step;
}

size_t Ladder::ForetoldStep() const {
  const size_t cheap =
      std::min(FirstStepWith(forecast_->wanted), LastStepWithin(forecast_->cycles));
  // A floor that no step seems to reach is left to the search.
  const size_t needed = FirstStepWith(forecast_->needed);
  return steps_[needed].harm > forecast_->needed ? cheap : std::max(needed, cheap);
}

bool Ladder::Anticipate(const Fidelity& untuned) {
  const double floor = goal_.FloorShortfall(untuned);
  const double aim = goal_.AimShortfall(untuned);
  const bool is_best = recipe_.effort == Effort::kBest && goal_.aim;
  // Tuning gains too much on int4 weights to foretell.
  if (!goal_.raises || recipe_.weights == WeightType::kInt4) return false;
  if (floor < kDoubt && aim < kDoubt / 2 && !is_best) return false;
  PlanSteps(untuned);
  const AscentStep& first = steps_[0];
  // The harm that just meets the harder of floor and aim. Tuning makes nothing worse.
  const double bearable = std::max(1.0, Lowered(first.harm, std::max(floor, aim)));
  // The floor is approached from below, since tuning may well reach it.
  forecast_ = {Lowered(bearable, std::min(floor - aim, 0.0) - (goal_.aim ? 2 : 1) * kDoubt),
               goal_.aim ? bearable : INFINITY,
               std::max(std::min(std::lerp(first.cycles, float_cycles_, kSpareLead),
                                 float_cycles_ / kLeastSpeedup),
                        (1 + kSpareTime) * first.cycles)};
  if (is_best) {
    const AscentStep& usual = steps_[ForetoldStep()];
    forecast_->wanted = Lowered(usual.harm, kBestGain);
    forecast_->cycles = (1 + kBestTime) * usual.cycles;
  }
  const size_t step = ForetoldStep();
  wants_floats_ =
      GoTo(step, Precision::kInt16) || (goal_.aim && steps_.back().harm > forecast_->needed);
  return step > 0;
}

bool Ladder::AnticipateFloats(const Fidelity& untuned) {
  if (!wants_floats_) return false;
  PlanSteps(untuned);
  const size_t step = ForetoldStep();
  GoTo(step);
  return step > 0;
}

bool Ladder::WidenWeights(const Fidelity& untuned) {
  if (recipe_.effort != Effort::kBest || recipe_.weights != WeightType::kInt4) return false;
  PlanSteps(untuned, Precision::kInt8);
  // A large layer that does not fit must not stop the small ones after it.
  std::vector<AscentStep> fitting = {steps_[0]};
  double spare = kBestSize * steps_[0].bytes;
  for (size_t step = 1; step < steps_.size(); ++step) {
    const double bytes = steps_[step].bytes - steps_[step - 1].bytes;
    if (bytes > spare) continue;
    spare -= bytes;
    fitting.push_back(steps_[step]);
  }
  steps_ = std::move(fitting);
  GoTo(steps_.size() - 1);
  return steps_.size() > 1;
}

Ladder::Standing Ladder::Measure() {
  if (recipe_.progress) recipe_.progress("raising layers", ++trials_, 0);
  const Graph integer = IntegerGraph(draft_);
  latest_ = held_out_.Grade(integer).fidelity;
  const Standing standing{goal_.FloorShortfall(*latest_), goal_.HasAgreement(*latest_)};
  if (!standing.suffices() || draft_.held_out == 0) return standing;
  if (!others_) others_.emplace(draft_.graph, draft_.checking_samples(), recipe_.run);
  const Fidelity other = others_->Grade(integer).fidelity;
  return {std::max(standing.shortfall, goal_.FloorShortfall(other)), goal_.HasAgreement(other)};
}

// They have no rung between int8 weights and float, and their errors add up over time in a way
// that gradients foretell badly.
Ladder::Standing Ladder::TryFloatRecurrences(const Standing& now) {
  const std::vector<bool> unnamed = FindUnnamedNodes(draft_.graph, recipe_);
  std::vector<NodePrecision> precisions = draft_.plan.precisions;
  for (size_t node = 0; node < precisions.size(); ++node) {
    if (draft_.plan.stored_weights[node] && unnamed[node]) precisions[node] = {DataType::kFloat32};
  }
  if (precisions == draft_.plan.precisions) return now;
  Plan before =
      std::exchange(draft_.plan, Replanned(draft_.graph, draft_.plan, std::move(precisions)));
  const Standing tried = Measure();
  if (tried.suffices() || tried.shortfall < now.shortfall - kDoubt) return tried;
  draft_.plan = std::move(before);
  return Measure();
}

void Ladder::Climb(FunctionRef<void()> tune) {
  if (!goal_.raises) return;
  Standing standing = Measure();
  if (!standing.suffices()) standing = TryFloatRecurrences(standing);
  if (standing.suffices()) return;
  PlanSteps(*latest_);
  const auto try_out = [&](size_t step) {
    GoTo(step);
    tune();
    return Measure();
  };
  size_t too_few = 0;
  size_t enough = 0;
  for (int trial = 0; !standing.suffices(); ++trial) {
    if (enough + 1 == steps_.size()) {
      if (GoTo(enough, Precision::kInt16)) tune();
      return;
    }
    too_few = enough;
    const double lacking = std::max(standing.shortfall + 1, standing.agrees ? 0 : kDoubt);
    const double harm =
        trial < kMostBoldTrials ? Lowered(steps_[too_few].harm, lacking * (1 << trial)) : 0;
    enough = std::max(too_few + 1, FirstStepWith(harm));
    standing = try_out(enough);
  }
  if (goal_.aim && standing.shortfall > -2 * kDoubt) return;

  std::vector<TunedLayer> layers = draft_.layers;
  const double cycles = float_cycles_ * static_cast<double>(draft_.samples.size());
  for (auto left = static_cast<int>(std::clamp(kBisectingCycles / cycles, kBisectingTrials.lowest,
                                               kBisectingTrials.highest));
       left > 0 && enough - too_few > 1; --left) {
    const double at_stake = 1 - steps_[too_few].cycles / steps_[enough].cycles;
    if (goal_.aim && at_stake < kWorthATrial) break;
    const size_t middle = std::midpoint(too_few, enough);
    const bool suffices = try_out(middle).suffices();
    (suffices ? enough : too_few) = middle;
    if (suffices) layers = draft_.layers;
  }
  GoTo(enough);
  draft_.layers = std::move(layers);
}

}  // namespace octavo::quantize
