#pragma once

#include <cstddef>
#include <cstdint>

namespace octavo::kernels {

// Multiplies rows of activations by one panel of weights. Convolutions need no im2col copy, since
// a row is only a position in an image, and each step along the depth has its own offset from it:
//
//   sums[r][c] = initial[c] + the sum over s and i < depth of
//                (activations + rows[r] + steps[s])[i] * weights[s][c][i]
//
// Offsets count bytes. `depth` is the number of activations that one step takes: 1 for floats, 2
// for words, and ProductKernels::byte_depth for bytes. Integer sums wrap at 32 bits.
struct Product {
  const std::byte* activations;
  const uint32_t* rows;
  int64_t row_count;
  const uint32_t* steps;
  // At least 1.
  int64_t step_count;
  // Aligned to a vector.
  const std::byte* weights;
  const void* initial;
  // The panel's width: at most ProductKernels::panel_vectors.
  int64_t vectors;
  void* sums;
  // Elements from one row of sums to the next.
  int64_t sum_stride;
  // Float sums are clamped to these.
  float lowest;
  float highest;
  // Memory to bring into the cache meanwhile: so many bytes for each step of each whole tile. It
  // need not be readable.
  uintptr_t prefetch;
  uint32_t prefetch_stride;
};

// What an instruction set can do with 8-bit activations and int8 weights in -127..127.
enum class ByteProducts {
  kNone,
  kUnsigned,
  kSigned,
  // Activations are unsigned, and each pair of neighbouring products is summed in 16 bits with
  // saturation. So the sum of two neighbouring weights of one sign must be within +-128.
  kUnsignedPairs,
};

struct ProductKernels {
  // Row counts that are a multiple of this run fastest.
  int64_t tile_rows;
  int64_t panel_vectors;
  ByteProducts byte_products;
  int64_t byte_depth;

  void (*floats)(const Product&);
  // Adds step by step, each with one rounding, so it gives the same bits on every set.
  void (*ordered_floats)(const Product&);
  // int16 activations and weights, neither of them -32768 where the other is.
  void (*words)(const Product&);
  void (*bytes)(const Product&);
};

}  // namespace octavo::kernels
