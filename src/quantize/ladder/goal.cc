#include "quantize/ladder/goal.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/spelling.h"

namespace octavo::quantize {
namespace {

// A classifier whose logits have this keeps about 19 in 20 of its answers.
constexpr double kDefaultAim = 27;
// In dB. Of many trials near a floor, those that pass are partly lucky.
constexpr double kSearchMargin = 1;
// An output that is nearly constant counts as varying by this share of its energy.
constexpr double kLeastVariation = 0.01;

double FromDecibels(double decibels) { return std::pow(10, decibels / 10); }

double VaryingSignal(const OutputPart& part) {
  return std::max(part.variation, kLeastVariation * part.energy.signal);
}

template <class Allowed>
double WorstShortfall(const Fidelity& fidelity, const Allowed& allowed) {
  double worst = -INFINITY;
  for (const OutputPart& part : fidelity.parts()) {
    if (part.energy.signal > 0)
      worst = std::max(worst, -Energy{allowed(part), part.energy.noise}.sqnr_db());
  }
  return worst;
}

}  // namespace

Goal::Goal(const Recipe& recipe)
    : raises(recipe.climbs || recipe.min_sqnr || recipe.min_agreement),
      floor(recipe.min_sqnr.value_or(kDefaultFloor)),
      agreement(recipe.min_agreement) {
  if (!std::isfinite(floor)) Fail("the SQNR to reach must be finite");
  if (const double share = agreement.value_or(0); !(share >= 0 && share <= 1)) {
    Fail("the agreement to reach must be from 0 to 100%, not {:g}%", 100 * share);
  }
  if (agreement && !recipe.min_sqnr) floor = 0;
  if (recipe.climbs && !recipe.min_sqnr && !agreement) aim = kDefaultAim;
}

double Goal::FloorShortfall(const Fidelity& fidelity) const {
  return WorstShortfall(fidelity, [&](const OutputPart& part) {
    return part.energy.signal / FromDecibels(floor + kSearchMargin);
  });
}

double Goal::AimShortfall(const Fidelity& fidelity) const {
  if (!aim) return -INFINITY;
  return WorstShortfall(
      fidelity, [&](const OutputPart& part) { return VaryingSignal(part) / FromDecibels(*aim); });
}

bool Goal::HasAgreement(const Fidelity& fidelity) const {
  if (agreement && !fidelity.agreement()) {
    Fail("{} needs a model whose only output holds class scores; use {}",
         OptionName("min_agreement"), OptionName("min_sqnr"));
  }
  return fidelity.agreement().value_or(0) >= agreement.value_or(0);
}

bool Goal::IsMet(const Fidelity& fidelity) const {
  return HasAgreement(fidelity) && FloorShortfall(fidelity) <= kSearchMargin;
}

std::vector<Tolerance> Goal::Tolerances(const Fidelity& fidelity, int64_t samples) const {
  std::vector<Tolerance> tolerances;
  for (const OutputPart& part : fidelity.parts()) {
    double noise = part.energy.signal / FromDecibels(floor + kSearchMargin);
    if (aim) noise = std::min(noise, VaryingSignal(part) / FromDecibels(*aim));
    if (noise > 0) tolerances.push_back({part, noise / static_cast<double>(samples)});
  }
  return tolerances;
}

}  // namespace octavo::quantize
