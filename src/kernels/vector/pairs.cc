#include "kernels/pairs.h"

#include "kernels/vector/simd.h"

namespace octavo::kernels::OCTAVO_SET {

#if defined(OCTAVO_X86) && !defined(OCTAVO_VNNI)

namespace {

template <int kRows>
OCTAVO_INLINE void ShuffleRows(const Shuffle& shuffle, int64_t first) {
  const int64_t stride = shuffle.block_count * kVectorBytes;
  const std::byte* rows[kRows];
  OCTAVO_UNROLL
  for (int r = 0; r < kRows; ++r) rows[r] = shuffle.activations + shuffle.rows[first + r];
  std::byte* output = shuffle.output + first * stride;
  const uint8_t* order = shuffle.order;
  const uint32_t* const end = shuffle.blocks + shuffle.block_count;
  for (const uint32_t* block = shuffle.blocks; block != end; ++block) {
    const uint32_t offset = *block;
    const U8 sources = Load<U8>(order);
    OCTAVO_UNROLL
    for (int r = 0; r < kRows; ++r) {
      Store(ShuffleBlocks(Load<U8>(rows[r] + offset), sources), output + r * stride);
    }
    order += kVectorBytes;
    output += kVectorBytes;
  }
}

void ShuffleAll(const Shuffle& shuffle) {
  int64_t row = 0;
  for (; row + kTileRows <= shuffle.row_count; row += kTileRows)
    ShuffleRows<kTileRows>(shuffle, row);
  for (; row < shuffle.row_count; ++row) ShuffleRows<1>(shuffle, row);
}

// With 128 added to each, the rounded-up average of two weights is above 192 if their sum is above
// 128, and below 65 if it is -128 or less.
void FindConflicts(const int8_t* weights, int64_t channels, int64_t slots, uint16_t* conflicts) {
  constexpr int kTogether = 4;
  for (int64_t block = 0; block < slots; block += kVectorBytes) {
    for (uint8_t first = 0; first < kPairingWindow; first += kTogether) {
      U8 largest[kTogether] = {};
      U8 smallest[kTogether] = {~U8{}, ~U8{}, ~U8{}, ~U8{}};
      for (int64_t c = 0; c < channels; ++c) {
        const U8 raised = Load<U8>(weights + c * slots + block) ^ 0x80;
        OCTAVO_UNROLL
        for (int i = 0; i < kTogether; ++i) {
          const U8 partner = ShuffleBlocks(raised, Splat<U8>(first + i));
          const U8 average = As<U8>(OCTAVO_MM(avg_epu8)(Raw(raised), Raw(partner)));
          largest[i] = Max(largest[i], average);
          smallest[i] = Min(smallest[i], average);
        }
      }
      OCTAVO_UNROLL
      for (int i = 0; i < kTogether; ++i) {
        const uint32_t bits =
            OCTAVO_MM(movemask_epi8)(Raw((largest[i] > 192) | (smallest[i] < 65)));
        conflicts[block + first + i] = bits;
        conflicts[block + kPairingWindow + first + i] = bits >> kPairingWindow;
      }
    }
  }
}

}  // namespace

extern constexpr PairKernels kPairs = {FindConflicts, ShuffleAll};

#else

extern constexpr PairKernels kPairs = {};

#endif

}  // namespace octavo::kernels::OCTAVO_SET
