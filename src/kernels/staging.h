#pragma once

#include <cstdint>

namespace octavo::kernels {

// An exclusive or with this turns int8 into uint8 of the same order, and back.
inline constexpr uint8_t kSignFlip = 0x80;

// Copies activations into scratch memory, in the form that a product wants them.
struct StagingKernels {
  // output = input ^ flip
  void (*flip)(const uint8_t* input, int64_t count, uint8_t flip, uint8_t* output);
  // output = input - zero_point
  void (*widen_int8)(const int8_t* input, int64_t count, int16_t zero_point, int16_t* output);
  void (*widen_uint8)(const uint8_t* input, int64_t count, int16_t zero_point, int16_t* output);
  // For packing weights: output = clamp(input, -127, 127), and largest = max(largest, |input|).
  // Returns the sum of the input, wrapped to 32 bits.
  int32_t (*narrow_weights)(const int16_t* input, int64_t count, int8_t* output, int16_t* largest);
};

}  // namespace octavo::kernels
