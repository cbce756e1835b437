#pragma once

#include <cstdint>
#include <limits>

#include "numerics/quantization.h"

namespace octavo::kernels {

// Sums of products whose operands are picked by offsets, which is enough for a layer and for both
// of its gradients. For each row r and column c, with a and b as the kernel says:
//
//   sums[sum_rows[r] + c] += the sum over s of a(r, s, c) * right[right_steps[s] + c]
//
// Offsets count bytes. Nothing needs alignment or slack.
struct Contraction {
  const float* left;
  const uint32_t* left_rows;
  const uint32_t* left_steps;
  const float* right;
  const uint32_t* right_steps;
  float* sums;
  const uint32_t* sum_rows;
  int64_t rows;
  // At least 1.
  int64_t steps;
  int64_t columns;
  // If set, each row of sums starts from these in place of what it holds.
  const float* initial = nullptr;
  float lowest = -std::numeric_limits<float>::infinity();
  float highest = std::numeric_limits<float>::infinity();
};

// sums[r * sum_stride + c] += a[r * a_stride + c] * b[r * b_stride + c], with 1 for a null `b`. A
// stride of 0 repeats one row of an operand, or adds all rows into one.
struct RowProducts {
  int64_t rows;
  int64_t columns;
  const float* a;
  int64_t a_stride;
  const float* b;
  int64_t b_stride;
  float* sums;
  int64_t sum_stride;
};

// The values `step` * n, for whole numbers n from `first` to `last`. `step` is positive.
struct StepGrid {
  float step;
  float first;
  float last;
};

// With g a gradient and u the element's unit:
//   mean += (1 - mean_decay) * (g u - mean), square += (1 - square_decay) * ((g u)^2 - square)
//   value -= rate * u * mean / (sqrt(square) + epsilon)
struct AdamStep {
  float mean_decay;
  float square_decay;
  float rate;
  float epsilon;
};

enum class Slope : uint8_t { kHardSwish, kGelu };

// Those with a `count` work on so many elements.
struct TrainingKernels {
  // a(r, s, c) is left[left_rows[r] + left_steps[s]].
  void (*contract)(const Contraction&);
  // a(r, s, c) is left[left_rows[r] + left_steps[s] + c].
  void (*contract_channels)(const Contraction&);
  void (*add_products)(const RowProducts&);
  // sums += factor * values
  void (*add_multiple)(float factor, const float* values, int64_t count, float* sums);
  float (*dot)(const float* a, const float* b, int64_t count);
  // The smallest and the largest of at least one.
  Bounds<float> (*extremes)(const float* values, int64_t count);

  // Zeroes the gradient of each value that is not strictly between the bounds.
  void (*mask)(const float* values, int64_t count, Bounds<float> bounds, float* gradient);
  // sums += gradient * the function's slope at `inputs`, where it gave `outputs`.
  void (*add_sloped)(Slope function, const float* inputs, const float* outputs,
                     const float* gradient, int64_t count, float* sums);

  // To the grid's nearest value, with ties to even. NaN stays.
  void (*round_to_steps)(StepGrid grid, const float* values, int64_t count, float* output);
  // Adds `gradient`, which is that of the rounded values, to `sums` wherever a value rounds to
  // within the grid. Returns the gradient of the step. `sums` may be null.
  float (*round_to_steps_gradient)(StepGrid grid, const float* values, const float* gradient,
                                   int64_t count, float* sums);

  void (*adam)(AdamStep step, const float* gradient, const float* units, int64_t count,
               float* means, float* squares, float* values);
};

}  // namespace octavo::kernels
