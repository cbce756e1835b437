#pragma once

#include <cstdint>

#include "numerics/quantization.h"
#include "numerics/range_maps.h"

namespace octavo::kernels {

// For the range operators. Each works on `count` elements, and gives the very bits that the map's
// own call operator does.
struct RangeKernels {
  // The smallest and the largest of at least one.
  Bounds<int32_t> (*extremes)(const int32_t* codes, int64_t count);
  void (*requantize)(const Requantizer&, const int32_t* codes, int64_t count, uint8_t* output);
  // To int8 or uint8, from a range that holds zero.
  void (*encode)(const Encoder&, const float* reals, int64_t count, uint8_t* output);
  void (*decode_int8)(const Decoder&, const int8_t* codes, int64_t count, float* output);
  void (*decode_uint8)(const Decoder&, const uint8_t* codes, int64_t count, float* output);
  void (*decode_int32)(const Decoder&, const int32_t* codes, int64_t count, float* output);
  void (*bilinear)(const Bilinear&, const uint8_t* a, const uint8_t* b, int64_t count,
                   int32_t* output);
  void (*clamp_uint8)(Bounds<int32_t>, const uint8_t* codes, int64_t count, uint8_t* output);
  void (*clamp_int32)(Bounds<int32_t>, const int32_t* codes, int64_t count, int32_t* output);
  void (*round_to_grid)(const NudgedGrid&, const float* reals, int64_t count, float* output);
  // sums -= factor * terms
  void (*subtract_multiple)(uint32_t factor, const uint32_t* terms, int64_t count, uint32_t* sums);
};

}  // namespace octavo::kernels
