#include "gradients/rules/rules.h"

#include <algorithm>

#include "gradients/rules/convolver.h"
#include "ops/op.h"

namespace octavo::gradients {

bool RuleApplies(const Graph& graph, const Node& node) {
  const auto is_state = [&](ValueId id) { return id != kAbsent && graph.values[id].is_state; };
  if (std::ranges::any_of(node.inputs, is_state)) return true;
  const auto is_plain = [&](ValueId id) {
    if (id == kAbsent) return true;
    const TensorType& type = graph.values[id].type;
    return type.quantization.empty() &&
           (node.op->scales == ScaleRule::kShared || type.byte_size() > 0);
  };
  return graph.values[node.outputs[0]].type.dtype == DataType::kFloat32 &&
         std::ranges::all_of(node.inputs, is_plain);
}

void MaskByActivation(const kernels::TrainingKernels& kernels, ops::Activation activation,
                      const Frame& frame) {
  if (activation == ops::Activation::kNone) return;
  kernels.mask(frame.Out(), frame.Output().shape().count(), RealBounds(activation),
               frame.OutGradient());
}

std::vector<uint32_t> SpacedOffsets(int64_t count, int64_t stride) {
  std::vector<uint32_t> offsets(count);
  for (int64_t index = 0; index < count; ++index) offsets[index] = ToOffset(index * stride);
  return offsets;
}

void AddTransposed(const float* matrix, int64_t rows, int64_t columns, float* sums) {
  // A cache line of each side at a time.
  constexpr int64_t kBand = kCacheLine / sizeof(float);
  for (int64_t first = 0; first < rows; first += kBand) {
    const int64_t end = std::min(first + kBand, rows);
    for (int64_t column = 0; column < columns; ++column) {
      for (int64_t row = first; row < end; ++row)
        sums[column * rows + row] += matrix[row * columns + column];
    }
  }
}

}  // namespace octavo::gradients
