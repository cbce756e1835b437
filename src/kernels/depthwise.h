#pragma once

#include <cstddef>
#include <cstdint>

namespace octavo::kernels {

// Filters two vectors of neighbouring channels, each by its own weights, over a grid of pixels:
//
//   sums[y * columns + x][c] = initial[c] + the sum over t of
//                              (image + y * row_step + x * column_step + taps[t])[c] *
//                              weights[t][c]
//
// Steps and offsets count bytes. The image needs slack.
struct Depthwise {
  const std::byte* image;
  int64_t rows;
  int64_t columns;
  int64_t row_step;
  int64_t column_step;
  const uint32_t* taps;
  int64_t tap_count;
  const std::byte* weights;
  const void* initial;
  void* sums;
  // Elements from one pixel's sums to the next.
  int64_t sum_stride;
  // Float sums are clamped to these.
  float lowest;
  float highest;
};

// Interleaving two taps works on 128 bits at a time, which leaves the channels out of order. This
// is the channel at `position` among the two vectors of sums.
constexpr int64_t PairedChannel(int64_t position, int64_t lanes) {
  return position % lanes / 4 * 8 + position / lanes * 4 + position % 4;
}

struct DepthwiseKernels {
  void (*floats)(const Depthwise&);
  // int16 taps, two at a time. Weights are [tap / 2][position][2], with zeros after an odd last
  // tap. They, `initial` and the sums are in the order of PairedChannel.
  void (*words)(const Depthwise&);
};

}  // namespace octavo::kernels
