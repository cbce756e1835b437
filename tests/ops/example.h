#pragma once

#include <any>
#include <string>
#include <vector>

#include "ops/op.h"

namespace octavo::testing {

// Wide enough for every int64.
using Numbers = std::vector<long double>;

// A tensor, spelled out. A single value stands for every element, and none for zeros.
struct Array {
  TensorType type;
  Numbers values;
};

template <DataType kType>
Array Of(const Shape& shape, Numbers values = {}, float scale = 0, int32_t zero_point = 0) {
  return {{kType, shape, scale == 0 ? Quantization() : Quantization::PerTensor(scale, zero_point)},
          std::move(values)};
}
inline constexpr DataType kF16 = DataType::kFloat16;
inline constexpr DataType kF32 = DataType::kFloat32;
inline constexpr DataType kI8 = DataType::kInt8;
inline constexpr DataType kU8 = DataType::kUint8;
inline constexpr DataType kI16 = DataType::kInt16;
inline constexpr DataType kI32 = DataType::kInt32;
inline constexpr DataType kI64 = DataType::kInt64;
inline constexpr DataType kBool = DataType::kBool;

// An int32 vector, for axes and sizes.
Array List(const Numbers& values);
// With a scale for each index along `axis`, and zero points of 0.
Array PerChannel(Array array, int axis, const std::vector<float>& scales);

// One operator with its operands and results. The values of float16 and bool arrays are their bits.
struct Example {
  std::string name;
  const OpDef& op;
  std::vector<Array> inputs;
  std::vector<Array> results;
  std::any attributes = NoAttributes();
};

// Runs the example, and describes the first difference or the error. Empty if there is neither.
// Integers must be equal, and floats within a few rounding errors.
std::string Mismatch(const Example& example, const std::string& kernels = "reference");

}  // namespace octavo::testing
