#pragma once

#include <cstdint>

namespace octavo::kernels {

// Each normalizes one row of `count` >= 1 floats, to the very bits that its reference gives.
struct RowKernels {
  void (*softmax)(const float* logits, int64_t count, float beta, float* output);
  // `scale` and `offset` may be null.
  void (*layer_norm)(const float* input, int64_t count, float epsilon, const float* scale,
                     const float* offset, float* output);
};

}  // namespace octavo::kernels
