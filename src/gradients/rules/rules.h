#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "gradients/operation.h"
#include "ops/elementwise/activation.h"

namespace octavo::gradients {

// One list for each file in this folder.
std::span<const Rule> LayerRules();
std::span<const Rule> MatrixRules();
std::span<const Rule> BinaryRules();
std::span<const Rule> PointwiseRules();
std::span<const Rule> RowRules();
std::span<const Rule> RecurrentRules();
std::span<const Rule> ReductionRules();
std::span<const Rule> MovementRules();

// Rules are for nodes that compute float32 from real values, or keep state. Only those that move
// values take empty operands.
bool RuleApplies(const Graph& graph, const Node& node);

// Gives each convolution and fully connected layer its weights once more, as a last operand, with
// the output channels last. So they are turned once in a step, and not once for each shard.
void AddTransposedWeights(Graph& graph);

// Takes the first result's gradient back through the clamp that is fused into its node.
void MaskByActivation(const kernels::TrainingKernels& kernels, ops::Activation activation,
                      const Frame& frame);

// For TrainingKernels::contract: the offsets of floats that lie `stride` apart.
std::vector<uint32_t> SpacedOffsets(int64_t count, int64_t stride);

// Adds a matrix to the transposed one in `sums`.
void AddTransposed(const float* matrix, int64_t rows, int64_t columns, float* sums);

}  // namespace octavo::gradients
