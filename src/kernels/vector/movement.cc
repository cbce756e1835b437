#include "kernels/movement.h"

#include "kernels/vector/simd.h"

namespace octavo::kernels::OCTAVO_SET {
namespace {

// Each row is blocks of kBlock bytes, and the last overlaps the one before it.
template <int kBlock = kVectorBytes>
void CopyRows(const std::byte* input, int64_t input_stride, int64_t rows, int64_t size,
              std::byte* output, int64_t output_stride) {
  if constexpr (kBlock > 1) {
    if (size < kBlock) {
      return CopyRows<kBlock / 2>(input, input_stride, rows, size, output, output_stride);
    }
  }
  const auto copy = [&](int64_t at) __attribute__((always_inline)) {
    if constexpr (kBlock == kVectorBytes) return Store(Load<U8>(input + at), output + at);
    __builtin_memcpy(output + at, input + at, kBlock);
  };
  const int64_t last = size - kBlock;
  if (last < 0) return;
  if (last <= kBlock) {
    for (; rows > 0; --rows, input += input_stride, output += output_stride) {
      copy(0);
      if (last > 0) copy(last);
    }
    return;
  }
  for (; rows > 0; --rows, input += input_stride, output += output_stride) {
    int64_t at = 0;
    do {
      copy(at);
      at += kBlock;
      // Keeps the compiler from making a call of this loop.
      asm("" : "+r"(at));
    } while (at < last);
    copy(last);
  }
}

template <int kParts>
void PickParts(const BytePick& pick, const std::byte* input, int64_t input_stride, int64_t rows,
               std::byte* output, int64_t output_stride) {
  ByteBlock places[kParts];
  int64_t offsets[kParts];
  OCTAVO_UNROLL
  for (int part = 0; part < kParts; ++part) {
    places[part] = Load<ByteBlock>(pick.places[part]);
    offsets[part] = pick.part_offsets[part];
  }
  output += pick.output_offset;
  for (; rows > 0; --rows, input += input_stride, output += output_stride) {
    ByteBlock block{};
    OCTAVO_UNROLL
    for (int part = 0; part < kParts; ++part) {
      block |= PickBytes(Load<ByteBlock>(input + offsets[part]), places[part]);
    }
    Store(block, output);
  }
}

void Pick(const BytePick& pick, const std::byte* input, int64_t input_stride, int64_t rows,
          std::byte* output, int64_t output_stride) {
  static constexpr decltype(&Pick) kByCount[kMostPickedParts] = {PickParts<1>, PickParts<2>,
                                                                 PickParts<3>, PickParts<4>};
  kByCount[pick.part_count - 1](pick, input, input_stride, rows, output, output_stride);
}

}  // namespace

extern constexpr MovementKernels kMovement = {CopyRows<>, Pick};

}  // namespace octavo::kernels::OCTAVO_SET
