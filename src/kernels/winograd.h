#pragma once

#include <cstddef>
#include <cstdint>

// Winograd's F(2x2, 3x3): a 2x2 tile of a 3x3 convolution takes 16 multiplications per channel in
// place of 36. Each of the 16 positions is a Product of transformed tiles and transformed weights.
//
// In integers, the weights are transformed with twice the usual matrix, which has no fractions, so
// the sums come out exactly four times too large. 9-bit inputs and weights grow to at most 1020 and
// 2295, and sums may wrap on the way, so the result is exact whenever it is within +-2^29.
namespace octavo::kernels {

inline constexpr int64_t kWinogradPositions = 16;

// Turns each 4x4 patch of a padded image into output[position][tile][channel]. Strides count
// bytes. The image, and each position of the output, need slack.
struct WinogradInput {
  const std::byte* image;
  int64_t row_stride;
  int64_t pixel_stride;
  int64_t tile_rows;
  int64_t tile_columns;
  std::byte* output;
  int64_t tile_stride;
  int64_t position_stride;
};

// Turns products[position][tile][vectors] into sums[2 * tile_rows][2 * tile_columns][vectors].
struct WinogradOutput {
  const std::byte* products;
  int64_t position_stride;
  int64_t tile_rows;
  int64_t tile_columns;
  int64_t vectors;
  const void* bias;
  void* sums;
  // Float sums are clamped to these.
  float lowest;
  float highest;
};

struct WinogradKernels {
  void (*input_floats)(const WinogradInput&);
  void (*input_words)(const WinogradInput&);
  void (*output_floats)(const WinogradOutput&);
  void (*output_integers)(const WinogradOutput&);
};

}  // namespace octavo::kernels
