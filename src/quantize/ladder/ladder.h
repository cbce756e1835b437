#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "base/function_ref.h"
#include "quantize/draft.h"
#include "quantize/ladder/ascent.h"
#include "quantize/ladder/goal.h"
#include "quantize/measure/examination.h"

namespace octavo::quantize {

// Raises the fewest, cheapest layers of a draft that reach the recipe's goal. Gradients give the
// order. They also tell how far to go for the aim, while the floor is checked on the real model.
// The draft's graph may change between calls.
class Ladder {
 public:
  // All must stay. The examination is of the draft's judging samples.
  Ladder(Draft& draft, const Examination& held_out, const Recipe& recipe);

  // Before tuning: takes the steps that the gradients foretell, as far as int16. `untuned` is how
  // the draft does now. Returns whether it took any.
  bool Anticipate(const Fidelity& untuned);
  // Channel factors cost the weights digits, so a layer in int16 is better off without. Once they
  // are gone, this takes the steps to float that are still foretold.
  bool AnticipateFloats(const Fidelity& untuned);
  // For Effort::kBest: gives int8 weights to the int4 layers that gain most for their size.
  bool WidenWeights(const Fidelity& untuned);

  // After tuning: takes as many more steps as the floor needs. Layers are fitted to the errors of
  // those before them, so each trial calls `tune`. If no integer model reaches the floor, the draft
  // becomes the most faithful one without float layers.
  void Climb(FunctionRef<void()> tune);

 private:
  struct Standing {
    // In dB.
    double shortfall = 0;
    bool agrees = false;

    bool suffices() const { return shortfall <= 0 && agrees; }
  };
  // The harm to come down to at any cost, and that to come down to within so many cycles.
  struct Forecast {
    double needed = 0;
    double wanted = 0;
    double cycles = 0;
  };

  void PlanSteps(const Fidelity& fidelity, Precision highest = Precision::kFloat);
  // Returns whether a product was held below its rung.
  bool GoTo(size_t step, Precision highest = Precision::kFloat);
  // Both give the last step if there is no other.
  size_t FirstStepWith(double harm) const;
  size_t LastStepWithin(double cycles) const;
  size_t ForetoldStep() const;
  Standing Measure();
  Standing TryFloatRecurrences(const Standing& now);

  Draft& draft_;
  const Examination& held_out_;
  const Recipe& recipe_;
  const Goal goal_;
  // A search that went by the held-out samples alone would stop at its first stroke of luck.
  std::optional<Examination> others_;
  std::optional<Fidelity> latest_;
  std::optional<Forecast> forecast_;
  bool wants_floats_ = false;

  // The steps lead on from this plan.
  Plan start_;
  std::vector<AscentStep> steps_;
  double float_cycles_ = 0;
  int64_t trials_ = 0;
};

}  // namespace octavo::quantize
