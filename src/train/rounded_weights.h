#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "kernels/training.h"
#include "train/engine.h"
#include "train/rewrite/simulation.h"

namespace octavo::train {

// Keeps the optimizer from undoing the careful rounding that a layer starts with. Left to the
// straight-through gradient, each weight drifts to the edge of its code and then flips to and fro.
class RoundedWeights {
 public:
  RoundedWeights(Engine& engine, const SimulatedLayer& layer, const Shape& shape,
                 const kernels::TrainingKernels& kernels);

  // Weights move with their step, so that it changes no code. This gives it the gradient of that.
  void BeforeUpdate();
  // Moves them so. Each is then drawn towards its code by the share `pull * sizes[i]` of its
  // distance, unless `sizes` is empty.
  void AfterUpdate(float pull, std::span<const float> sizes);

 private:
  std::span<float> weights_;
  std::span<const float> gradient_;
  std::span<float> log_steps_;
  std::span<float> log_step_gradient_;
  LearnedGrid grid_;
  // How many neighbouring weights share a step.
  size_t stretch_;
  const kernels::TrainingKernels& kernels_;
  std::vector<float> former_steps_;
};

}  // namespace octavo::train
