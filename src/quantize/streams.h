#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "octavo/model.h"
#include "quantize/calibrate/sample_runner.h"

// A streaming model is quantized as one that returns its state and takes it back. Each sample then
// holds the state that those before it left, and can be run by itself.
namespace octavo::quantize {

// Whether it keeps such state in itself.
bool Streams(const Model& model);

// Each variable becomes a last input and a last output. Other models stay as they are.
Model WithVariablesExposed(const Model& model);
// The reverse, for a form of what that made of `original`.
Model WithVariablesHidden(const Model& exposed, const Model& original);

// Gives each of a stream's samples its state.
class StateCarrier {
 public:
  StateCarrier(const Model& model, RunOptions options);

  // From a sample for the model, one for WithVariablesExposed. A state that it has as all zeros is
  // taken from the run before. The result lasts until the next call.
  std::span<const TensorView> Complete(std::span<const TensorView> sample);

 private:
  // The places of each state among the inputs and the outputs.
  std::vector<std::pair<size_t, size_t>> states_;
  size_t given_inputs_;
  // By input: what the next sample is to have.
  std::vector<std::optional<Tensor>> next_;
  Graph graph_;
  RunOptions options_;
  std::optional<Runner> runner_;
  Sample sample_;
  std::vector<TensorView> views_;
};

}  // namespace octavo::quantize
