#pragma once

#include <cstddef>
#include <cstdint>

namespace octavo::kernels {

inline constexpr int kPickedBytes = 16;
inline constexpr int kMostPickedParts = 4;

// Fills a block of 16 bytes with bytes from a few others, in each of several rows. Offsets and
// strides count bytes.
struct BytePick {
  int64_t output_offset = 0;
  int64_t part_count = 0;
  int64_t part_offsets[kMostPickedParts] = {};
  // For each byte of the block, its place in that part, or 0x80 if it comes from another.
  uint8_t places[kMostPickedParts][kPickedBytes] = {};
};

struct MovementKernels {
  // Copies `rows` rows of `size` bytes. Strides count bytes.
  void (*copy_rows)(const std::byte* input, int64_t input_stride, int64_t rows, int64_t size,
                    std::byte* output, int64_t output_stride);
  void (*pick)(const BytePick& pick, const std::byte* input, int64_t input_stride, int64_t rows,
               std::byte* output, int64_t output_stride);
};

}  // namespace octavo::kernels
