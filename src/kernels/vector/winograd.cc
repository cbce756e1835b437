#include "kernels/winograd.h"

#include "kernels/vector/simd.h"

namespace octavo::kernels::OCTAVO_SET {
namespace {

// Integers are unsigned here only so that they may wrap.
template <class V>
OCTAVO_INLINE void TransformFour(V& a, V& b, V& c, V& d) {
  const V old_b = b;
  a -= c;
  b += c;
  c -= old_b;
  d = old_b - d;
}

template <class V>
void TransformInput(const WinogradInput& given) {
  const WinogradInput task = given;
  std::byte* tile = task.output;
  for (int64_t y = 0; y < task.tile_rows; ++y) {
    for (int64_t x = 0; x < task.tile_columns; ++x, tile += task.tile_stride) {
      const std::byte* patch = task.image + 2 * (y * task.row_stride + x * task.pixel_stride);
      for (int64_t channel = 0; channel < task.tile_stride; channel += kVectorBytes) {
        V cells[4][4];
        const std::byte* row = patch + channel;
        OCTAVO_UNROLL
        for (int i = 0; i < 4; ++i, row += task.row_stride) {
          OCTAVO_UNROLL
          for (int j = 0; j < 4; ++j) cells[i][j] = Load<V>(row + j * task.pixel_stride);
          TransformFour(cells[i][0], cells[i][1], cells[i][2], cells[i][3]);
        }
        std::byte* column = tile + channel;
        OCTAVO_UNROLL
        for (int j = 0; j < 4; ++j, column += task.position_stride) {
          TransformFour(cells[0][j], cells[1][j], cells[2][j], cells[3][j]);
          OCTAVO_UNROLL
          for (int i = 0; i < 4; ++i) Store(cells[i][j], column + 4 * i * task.position_stride);
        }
      }
    }
  }
}

template <class V>
void TransformOutput(const WinogradOutput& given) {
  const WinogradOutput task = given;
  const int64_t pixel_stride = task.vectors * kVectorBytes;
  const int64_t row_stride = 2 * task.tile_columns * pixel_stride;
  for (int64_t vector = 0; vector < task.vectors; ++vector) {
    const V bias = Load<V>(static_cast<const std::byte*>(task.bias) + vector * kVectorBytes);
    const auto finish = [&](V sum) {
      if constexpr (std::is_same_v<V, F32>) {
        return Clamp(sum + bias, Splat<F32>(task.lowest), Splat<F32>(task.highest));
      } else {
        return As<U32>(As<I32>(sum) >> 2) + bias;
      }
    };
    const std::byte* tile = task.products + vector * kVectorBytes;
    for (int64_t y = 0; y < task.tile_rows; ++y) {
      auto* sums = static_cast<std::byte*>(task.sums) + 2 * y * row_stride + vector * kVectorBytes;
      for (int64_t x = 0; x < task.tile_columns; ++x) {
        V halves[2][4];
        const std::byte* row = tile;
        OCTAVO_UNROLL
        for (int i = 0; i < 4; ++i, row += 4 * task.position_stride) {
          const V second = Load<V>(row + task.position_stride);
          const V third = Load<V>(row + 2 * task.position_stride);
          halves[0][i] = Load<V>(row) + second + third;
          halves[1][i] = second - third - Load<V>(row + 3 * task.position_stride);
        }
        OCTAVO_UNROLL
        for (const auto& column : halves) {
          Store(finish(column[0] + column[1] + column[2]), sums);
          Store(finish(column[1] - column[2] - column[3]), sums + row_stride);
          sums += pixel_stride;
        }
        tile += pixel_stride;
      }
    }
  }
}

}  // namespace

extern constexpr WinogradKernels kWinograd = {TransformInput<F32>, TransformInput<U16>,
                                              TransformOutput<F32>, TransformOutput<U32>};

}  // namespace octavo::kernels::OCTAVO_SET
