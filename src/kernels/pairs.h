#pragma once

#include <cstddef>
#include <cstdint>

// For ByteProducts::kUnsignedPairs alone. Two weights conflict if their products, as neighbours,
// could saturate. A panel avoids that by reordering its depth, and the activations with it.
namespace octavo::kernels {

// Bytes only move within windows of this many.
inline constexpr int kPairingWindow = 16;

// For each row and each block of one vector, in turn:
//
//   output[i] = (activations + rows[r] + blocks[b])[the start of i's window + order[b][i]]
//
// The activations need slack.
struct Shuffle {
  const std::byte* activations;
  const uint32_t* rows;
  int64_t row_count;
  const uint32_t* blocks;
  int64_t block_count;
  const uint8_t* order;
  std::byte* output;
};

struct PairKernels {
  // Takes weights[channel][slot] in whole vectors. Bit i of conflicts[slot] is set if, in any
  // channel, that slot conflicts with slot i of its window.
  void (*find_conflicts)(const int8_t* weights, int64_t channels, int64_t slots,
                         uint16_t* conflicts);
  void (*shuffle)(const Shuffle&);
};

}  // namespace octavo::kernels
