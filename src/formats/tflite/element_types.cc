#include "formats/tflite/element_types.h"

#include <algorithm>
#include <array>

namespace octavo::tflite {
namespace {

// In the order of their codes.
constexpr auto kTypes = std::to_array<ElementType>({
    {"float32", DataType::kFloat32},
    {"float16", DataType::kFloat16},
    {"int32", DataType::kInt32},
    {"uint8", DataType::kUint8},
    {"int64", DataType::kInt64},
    {"string"},
    {"bool", DataType::kBool},
    {"int16", DataType::kInt16},
    {"complex64", DataType::kComplex64},
    {"int8", DataType::kInt8},
    {"float64", DataType::kFloat64},
    {"complex128"},
    {"uint64"},
    {"resource"},
    {"variant"},
    {"uint32"},
    {"uint16"},
    {"int4", DataType::kInt8},
    {"bfloat16"},
    {"int2"},
    {"uint4"},
    {"float8_e4m3fn"},
    {"float8_e5m2"},
});

}  // namespace

ElementType ElementTypeOf(uint8_t code) {
  return code < kTypes.size() ? kTypes[code] : ElementType{"unknown-typed"};
}

uint8_t CodeOf(DataType dtype) {
  return static_cast<uint8_t>(std::ranges::find(kTypes, dtype, &ElementType::dtype) -
                              kTypes.begin());
}

}  // namespace octavo::tflite
