#pragma once

#include <cstdint>
#include <string_view>

#include "octavo/tensor.h"

namespace octavo::tflite {

// Signed four-bit values, two to a byte with the low half first.
inline constexpr uint8_t kResourceCode = 13;
inline constexpr uint8_t kInt4Code = 17;

struct ElementType {
  std::string_view name;
  DataType dtype = DataType::kUnsupported;
};

ElementType ElementTypeOf(uint8_t code);
uint8_t CodeOf(DataType dtype);

}  // namespace octavo::tflite
