#pragma once

#include <optional>
#include <vector>

#include "quantize/measure/fidelity.h"
#include "quantize/measure/harm.h"
#include "quantize/plan/recipe.h"

namespace octavo::quantize {

// Below this, models lose answers and detections that their users would miss.
inline constexpr double kDefaultFloor = 20;

// What each part of the outputs is to reach, in dB.
struct Goal {
  // Throws if the recipe asks for what no model can have.
  explicit Goal(const Recipe& recipe);

  // By how many dB the worst part misses each, with the margin that other data needs.
  double FloorShortfall(const Fidelity& fidelity) const;
  double AimShortfall(const Fidelity& fidelity) const;
  // Without a margin. Throws if there is no agreement to measure.
  bool HasAgreement(const Fidelity& fidelity) const;
  bool IsMet(const Fidelity& fidelity) const;
  // For one sample, of a fidelity that rests on so many.
  std::vector<Tolerance> Tolerances(const Fidelity& fidelity, int64_t samples) const;

  // Whether layers are raised at all.
  bool raises = false;
  // Reached at any cost.
  double floor = kDefaultFloor;
  std::optional<double> agreement;
  // Reached as far as that is cheap. It counts only the signal that varies: a landmark's usual
  // place says nothing about a face.
  std::optional<double> aim;
};

}  // namespace octavo::quantize
