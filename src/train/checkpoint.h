#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

namespace octavo::train {

// What a run is made from. A checkpoint serves only the run that wrote it.
struct RunIdentity {
  uint64_t model = 0;
  uint64_t data = 0;
  // As text, so that a message can show how they differ.
  std::string options;
};

// All that changes as a run goes on. docs/training.md describes the file.
struct Checkpoint {
  RunIdentity identity;
  int64_t step = 0;
  double loss = 0;
  std::vector<std::byte> variables;
  std::vector<std::byte> optimizer;
  // The last epoch that was no worse than the start, or 0, and its variables.
  int64_t kept_epoch = 0;
  std::vector<std::byte> kept_variables;
};

std::vector<std::byte> WriteCheckpoint(const Checkpoint& checkpoint);
// Throws unless the bytes are a whole checkpoint of a version that is known.
Checkpoint ReadCheckpoint(std::span<const std::byte> bytes);

// Throws, saying what differs.
void RequireSameRun(const RunIdentity& saved, const RunIdentity& present);

}  // namespace octavo::train
