#pragma once

#include <cstdint>

#include "kernels/elementwise.h"

namespace octavo::kernels {

// A rectangle of pixels, each of `channels` neighbouring elements. Strides count elements.
struct Patch {
  const void* cells;
  int64_t rows;
  int64_t columns;
  int64_t row_stride;
  int64_t column_stride;
  int64_t channels;
};

// Each reduces a patch to one value for each channel, clamped to the given bounds.
struct PoolingKernels {
  void (*average_floats)(const Patch&, float lowest, float highest, float* output);
  void (*largest_floats)(const Patch&, float lowest, float highest, float* output);
  // The sum must be within +-2^23, where a float32 division still rounds as an exact one would.
  void (*average_stored)(const Patch&, Element, int32_t lowest, int32_t highest, void* output);
  // For one row of a patch. The output is no part of it.
  void (*largest_stored)(const Patch&, Element, int32_t lowest, int32_t highest, void* output);
  // These two take a patch of one row, whose columns follow each other, and read it in order.
  // There is at least a vector of channels.
  // The sum is for up to kLongestFloatSum columns. The largest is NaN if any is.
  void (*sum_columns)(const Patch&, float divisor, float* output);
  void (*largest_column)(const Patch&, float* output);
  void (*sum_stored)(const Patch&, Element, int32_t initial, int32_t* output);
  // For each row of the patch and each channel, the first column with the largest value, or with
  // the smallest. There are at most 2^16 columns, `channels` apart.
  void (*best_columns)(const Patch&, Element, bool smallest, int32_t* output);
};

}  // namespace octavo::kernels
