#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "octavo/tensor.h"

namespace octavo::train {

// What a run is made from. A checkpoint serves only the run that wrote it.
struct RunIdentity {
  // Which post-training result the run starts from: 1 had other hashes for its samples, and both 1
  // and 2 had integer operators between the layers.
  uint32_t version = 3;
  // A hash of the model's source. With 0, the model is known only by its weights.
  uint64_t model = 0;
  uint64_t data = 0;
  // As text, so that a message can show how they differ.
  std::string options;
};

struct SavedVariable {
  std::vector<std::byte> value;
  // The value after the kept epoch, if there is one.
  std::vector<std::byte> kept;
  // The optimizer's, if the variable is trained: one or two lists as long as the value.
  std::vector<float> averages;

  std::span<const float> floats() const {
    return {reinterpret_cast<const float*>(value.data()), value.size() / sizeof(float)};
  }
};

// The variables that belong to one thing in the model.
struct VariableGroup {
  enum class Kind : uint8_t { kLayer, kRange, kRecurrentState, kStepCount };
  // A layer's variables. Only one with a batch norm has those from kGamma on: the norm's scale,
  // then the moving mean and the moving variance, each with its number of updates.
  enum Slot : uint8_t { kWeights, kLogSteps, kBias, kGamma, kMovingStatistics };

  Kind kind = Kind::kLayer;
  // That of the layer's result, of the first tensor that has the range, or of the state.
  std::string name;
  std::vector<SavedVariable> variables;
  // Of a layer's weights. It is not stored.
  Shape shape;
};

// The variables as version 1 has them: one after the other, without names or sizes.
struct UnlabelledVariables {
  std::vector<std::byte> values;
  std::vector<std::byte> averages;
  std::vector<std::byte> kept;
};

// All that changes as a run goes on. docs/training.md describes the file.
struct Checkpoint {
  RunIdentity identity;
  int64_t step = 0;
  double loss = 0;
  // The last epoch that was no worse than the start, or 0.
  int64_t kept_epoch = 0;
  // A hash of the variables before the first step. If a run has the same, it has the same groups.
  uint64_t start = 0;
  std::vector<VariableGroup> groups;
  // In place of those, from a file of version 1.
  std::optional<UnlabelledVariables> unlabelled;
};

std::vector<std::byte> WriteCheckpoint(const Checkpoint& checkpoint);
// Throws unless the bytes are a whole checkpoint of a version that is known.
Checkpoint ReadCheckpoint(std::span<const std::byte> bytes);

// Throws, saying what differs.
void RequireSameRun(const RunIdentity& saved, const RunIdentity& present);
[[noreturn]] void FailForAnotherModel();
[[noreturn]] void FailForOtherVariables();

// What version 1 has in place of HashBytes.
uint64_t HashAsVersion1(std::span<const std::byte> bytes, uint64_t seed);

}  // namespace octavo::train
