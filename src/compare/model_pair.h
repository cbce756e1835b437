#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "octavo/model.h"
#include "octavo/session.h"
#include "quantize/measure/counterpart.h"

namespace octavo::report {

// The bytes that a model's float and quantized constants take in a file.
uint64_t WeightBytes(const Model& model);

// Whether `a` stores its numbers in fewer bits than `b`, so that `b` is the one to measure against.
bool IsNarrower(const Model& a, const Model& b);

// A float model and a quantized form of it, whose inputs and outputs may have other names, another
// order, another layout and other types.
class ModelPair {
 public:
  // Where the shapes leave a doubt, the results for `sample` decide.
  ModelPair(const Model& original, const Model& quantized, std::span<const Tensor> sample,
            const RunOptions& run);

  // For each input of the quantized model. The ids are places among the float model's inputs.
  const std::vector<quantize::Counterpart>& inputs() const { return inputs_; }

  // The quantized model's arguments, given the float model's.
  std::vector<Tensor> Translate(std::span<const Tensor> sample) const;

  struct Results {
    // They stay valid until the next call.
    std::span<const TensorView> expected;
    // The quantized model's real values, in the float model's order and layouts.
    std::vector<std::vector<float>> actual;
  };
  Results Run(std::span<const Tensor> sample);

 private:
  std::vector<quantize::Counterpart> PairInputs(std::span<const Tensor> sample, int layout) const;
  // Returns how well they fit.
  double PairOutputs(std::span<const Tensor> sample);

  Session original_;
  Session quantized_;
  // In a stream, each sample after the first finds the state that those before it left.
  bool streams_;
  bool goes_on_ = false;
  std::vector<quantize::Counterpart> inputs_;
  // For each output of the float model. The ids are places among the quantized model's outputs.
  std::vector<quantize::Counterpart> outputs_;
};

}  // namespace octavo::report
