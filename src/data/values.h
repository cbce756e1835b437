#pragma once

#include <cstdint>
#include <vector>

#include "octavo/data.h"
#include "octavo/tensor.h"

namespace octavo::data {

inline bool IsFloat(DataType type) {
  return type == DataType::kFloat32 || type == DataType::kFloat16 || type == DataType::kFloat64;
}

// The stored element, whatever its type.
double NumberAt(const TensorView& tensor, int64_t index);

// The numbers that a tensor's elements stand for, given its scale and zero point.
std::vector<float> RealValues(const TensorView& tensor, const TensorInfo& info);

inline bool Normalizes(const DataOptions& options) {
  return !options.mean.empty() || !options.std.empty();
}

// Applies `bgr`, `mean` and `std` to data of the input's rank, and gives it the input's type.
Tensor ConvertValues(const TensorView& data, const TensorInfo& input, const DataOptions& options);

}  // namespace octavo::data
