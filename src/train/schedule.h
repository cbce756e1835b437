#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "gradients/operation.h"
#include "graph/graph.h"

namespace octavo::train {

// Where a tensor and its gradient are, as offsets in bytes.
struct Place {
  // Otherwise all shards share it.
  bool in_shard = false;
  // In a shard's memory, or in the shared memory. Nothing for inputs and constants.
  std::optional<uint64_t> data;
  std::optional<uint64_t> gradient;
  // For a shared tensor that shards add a gradient to: in the memory of each part of the batch.
  std::optional<uint64_t> partial_gradient;
};

struct Task {
  const Node* node = nullptr;
  std::unique_ptr<gradients::Operation> operation;
  // Whether it has an operand that belongs to a shard.
  bool reads_shard = false;
  // For each operand, whether the operation adds to its gradient.
  std::vector<bool> passes_gradient;
  bool runs_backward = false;
  // The shard's gradients that this task is the first to add to.
  std::vector<ValueId> cleared;
};

// Between stages all shards wait for one another, since the next needs a summary of them all.
struct Stage {
  // Indices of tasks: those that run once, and then those that run for each shard. One that
  // summarizes the shards is among the latter, and among the former in the next stage.
  std::vector<size_t> shared;
  std::vector<size_t> sharded;
  // The shared tensors of this stage that have partial gradients.
  std::vector<ValueId> gathered;
};

// The order of a training step's work, and the places of its tensors. It never changes.
struct Schedule {
  // `specialized` has its final shapes, and no data for its variables.
  Schedule(Graph specialized, std::span<const ValueId> trainable,
           const kernels::KernelSet& kernels);
  Schedule(const Schedule&) = delete;
  Schedule& operator=(const Schedule&) = delete;

  Graph graph;
  std::vector<Task> tasks;
  std::vector<Stage> stages;
  // The last stage that shards take part in.
  size_t loss_stage = 0;
  std::vector<Place> places;

  uint64_t shard_bytes = 0;
  uint64_t part_bytes = 0;
  // The shared gradients are the last of the shared memory.
  uint64_t shared_gradients_start = 0;
  uint64_t shared_bytes = 0;
};

}  // namespace octavo::train
