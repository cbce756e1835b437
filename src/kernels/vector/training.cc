#include "kernels/training.h"

#include "kernels/product.h"
#include "kernels/vector/simd.h"
#include "numerics/functions.h"
#include "numerics/repeatable.h"

namespace octavo::kernels::OCTAVO_SET {

extern const ProductKernels kProduct;

namespace {

// Calls `work(V{}, i)` for the elements from i on, with V as F32 while those fill one, else float.
template <class Work>
OCTAVO_INLINE void InVectors(int64_t count, const Work& work) {
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) work(F32{}, i);
  for (; i < count; ++i) work(0.0F, i);
}

// The sum of what such work returns.
template <class Work>
OCTAVO_INLINE float SumInVectors(int64_t count, const Work& work) {
  F32 lanes = {};
  float total = 0;
  InVectors(count, [&]<class V>(V zero, int64_t i) {
    if constexpr (std::is_same_v<V, F32>) {
      lanes += work(zero, i);
    } else {
      total += work(zero, i);
    }
  });
  for (int lane = 0; lane < kLanes; ++lane) total += lanes[lane];
  return total;
}

template <class T>
OCTAVO_INLINE T* AtOffset(T* values, uint32_t bytes) {
  using Byte = std::conditional_t<std::is_const_v<T>, const std::byte, std::byte>;
  return reinterpret_cast<T*>(reinterpret_cast<Byte*>(values) + bytes);
}

OCTAVO_INLINE float AddProduct(float sum, float a, float b) { return sum + a * b; }
OCTAVO_INLINE F32 AddProduct(F32 sums, F32 a, F32 b) { return MultiplyAdd(sums, a, b); }

// One panel of `right` is packed for a block of steps, small enough to stay in the first-level
// cache, and the product kernel then runs all rows over it.
void Contract(const Contraction& task) {
  constexpr int64_t kWidth = kPanelVectors * kLanes;
  constexpr int64_t kMostSteps = 3072 / kWidth;
  constexpr int64_t kMostRows = 8 * kTileRows;
  static constexpr float kZeros[kWidth] = {};
  alignas(64) float panel[kMostSteps * kWidth];
  alignas(64) float sums[kMostRows * kWidth];
  const int64_t blocks = (task.steps + kMostSteps - 1) / kMostSteps;

  for (int64_t column = 0; column < task.columns; column += kWidth) {
    const int64_t width = Min(task.columns - column, kWidth);
    const int64_t vectors = (width + kLanes - 1) / kLanes;
    for (int64_t block = 0; block < blocks; ++block) {
      const int64_t first = task.steps * block / blocks;
      const int64_t steps = task.steps * (block + 1) / blocks - first;
      for (int64_t step = 0; step < steps; ++step) {
        const float* source = AtOffset(task.right, task.right_steps[first + step]) + column;
        float* target = panel + step * vectors * kLanes;
        Store(F32{}, target + (vectors - 1) * kLanes);
        InVectors(width, [=]<class V>(V, int64_t i) { Store(Load<V>(source + i), target + i); });
      }
      const float lowest = block + 1 == blocks ? task.lowest : -__builtin_inff();
      const float highest = block + 1 == blocks ? task.highest : __builtin_inff();
      const float* initial = block == 0 && task.initial ? task.initial + column : nullptr;

      for (int64_t row = 0; row < task.rows; row += kMostRows) {
        const int64_t rows = Min(task.rows - row, kMostRows);
        kProduct.floats({reinterpret_cast<const std::byte*>(task.left), task.left_rows + row, rows,
                         task.left_steps + first, steps, reinterpret_cast<std::byte*>(panel),
                         kZeros, vectors, sums, kWidth, -__builtin_inff(), __builtin_inff()});
        for (int64_t r = 0; r < rows; ++r) {
          float* target = AtOffset(task.sums, task.sum_rows[row + r]) + column;
          const float* start = initial ? initial : target;
          InVectors(width, [&]<class V>(V zero, int64_t i) {
            const V total = Load<V>(start + i) + Load<V>(sums + r * kWidth + i);
            Store(Clamp(total, lowest - zero, highest - zero), target + i);
          });
        }
      }
    }
  }
}

// A tile has as many rows as a 3x3 filter has taps. Spare rows repeat the last one.
void ContractChannels(const Contraction& task) {
  constexpr int kRows = 9;
  for (int64_t row = 0; row < task.rows; row += kRows) {
    uint32_t left_rows[kRows];
    float* sum_rows[kRows];
    for (int r = 0; r < kRows; ++r) {
      left_rows[r] = task.left_rows[Min(row + r, task.rows - 1)];
      sum_rows[r] = AtOffset(task.sums, task.sum_rows[Min(row + r, task.rows - 1)]);
    }
    InVectors(task.columns, [&]<class V>(V zero, int64_t c) {
      V sums[kRows];
      OCTAVO_UNROLL
      for (int r = 0; r < kRows; ++r)
        sums[r] = Load<V>((task.initial ? task.initial : sum_rows[r]) + c);
      for (int64_t step = 0; step < task.steps; ++step) {
        const V right = Load<V>(AtOffset(task.right + c, task.right_steps[step]));
        const float* left = AtOffset(task.left + c, task.left_steps[step]);
        OCTAVO_UNROLL
        for (int r = 0; r < kRows; ++r) {
          sums[r] = AddProduct(sums[r], Load<V>(AtOffset(left, left_rows[r])), right);
        }
      }
      const V lowest = task.lowest - zero;
      const V highest = task.highest - zero;
      OCTAVO_UNROLL
      for (int r = 0; r < kRows; ++r) Store(Clamp(sums[r], lowest, highest), sum_rows[r] + c);
    });
  }
}

void AddRowProducts(const RowProducts& task) {
  // A copy, which the stores cannot change.
  const RowProducts rows = task;
  for (int64_t row = 0; row < rows.rows; ++row) {
    const float* x = rows.a + row * rows.a_stride;
    const float* y = rows.b ? rows.b + row * rows.b_stride : nullptr;
    float* target = rows.sums + row * rows.sum_stride;
    InVectors(rows.columns, [=]<class V>(V, int64_t i) {
      const V term = y ? Load<V>(x + i) * Load<V>(y + i) : Load<V>(x + i);
      Store(Load<V>(target + i) + term, target + i);
    });
  }
}

void AddMultiple(float factor, const float* values, int64_t count, float* sums) {
  InVectors(count, [=]<class V>(V, int64_t i) {
    Store(Load<V>(sums + i) + factor * Load<V>(values + i), sums + i);
  });
}

float DotFloats(const float* a, const float* b, int64_t count) {
  return SumInVectors(count,
                      [=]<class V>(V, int64_t i) { return Load<V>(a + i) * Load<V>(b + i); });
}

Bounds<float> FloatExtremes(const float* values, int64_t count) {
  F32 lowest = Splat<F32>(values[0]);
  F32 highest = lowest;
  InVectors(count, [&]<class V>(V, int64_t i) {
    const F32 next = Load<V>(values + i) - F32{};
    lowest = Min(lowest, next);
    highest = Max(highest, next);
  });
  Bounds<float> found = {lowest[0], highest[0]};
  for (int lane = 1; lane < kLanes; ++lane) {
    found = {Min(found.lowest, lowest[lane]), Max(found.highest, highest[lane])};
  }
  return found;
}

void MaskGradient(const float* values, int64_t count, Bounds<float> bounds, float* gradient) {
  InVectors(count, [=]<class V>(V zero, int64_t i) {
    const V value = Load<V>(values + i);
    const V above = value > bounds.lowest ? Load<V>(gradient + i) : zero;
    Store(value < bounds.highest ? above : zero, gradient + i);
  });
}

void AddSloped(Slope function, const float* inputs, const float* outputs, const float* gradient,
               int64_t count, float* sums) {
  InVectors(count, [=]<class V>(V zero, int64_t i) {
    const V x = Load<V>(inputs + i);
    V slope;
    if (function == Slope::kHardSwish) {
      slope = x <= -3 ? zero : x >= 3 ? 1 - zero : x * (1.0F / 3) + 0.5F;
    } else {
      const V below = x * x < 1e-20F ? 0.5F - zero : Load<V>(outputs + i) / x;
      slope = below + x * lanes::Exp(x * x * -0.5F) * 0.39894228F;
    }
    Store(Load<V>(sums + i) + slope * Load<V>(gradient + i), sums + i);
  });
}

// Exact within +-2^22, which is far beyond any grid's ends.
template <class V>
OCTAVO_INLINE V NearestWhole(V steps) {
  return steps + 0x1.8p23F - 0x1.8p23F;
}

void RoundToSteps(StepGrid grid, const float* values, int64_t count, float* output) {
  const float inverse = 1 / grid.step;
  InVectors(count, [=]<class V>(V zero, int64_t i) {
    const V steps = Clamp(Load<V>(values + i) * inverse, grid.first - zero, grid.last - zero);
    Store(NearestWhole(steps) * grid.step, output + i);
  });
}

float RoundToStepsGradient(StepGrid grid, const float* values, const float* gradient, int64_t count,
                           float* sums) {
  const float inverse = 1 / grid.step;
  return SumInVectors(count, [=]<class V>(V zero, int64_t i) {
    const V steps = Load<V>(values + i) * inverse;
    const V nearest = NearestWhole(steps);
    const V code = Clamp(nearest, grid.first - zero, grid.last - zero);
    const V incoming = Load<V>(gradient + i);
    if (sums) Store(Load<V>(sums + i) + (code == nearest ? incoming : zero), sums + i);
    return incoming * (code - (code == nearest ? steps : zero));
  });
}

void UpdateByAdam(AdamStep step, const float* gradient, const float* units, int64_t count,
                  float* means, float* squares, float* values) {
  InVectors(count, [=]<class V>(V, int64_t i) {
    const V unit = Load<V>(units + i);
    const V scaled = Load<V>(gradient + i) * unit;
    V mean = Load<V>(means + i);
    V square = Load<V>(squares + i);
    mean += (1 - step.mean_decay) * (scaled - mean);
    square += (1 - step.square_decay) * (scaled * scaled - square);
    Store(mean, means + i);
    Store(square, squares + i);
    const F32 roots = Sqrt(square - F32{});
    Store(Load<V>(values + i) - step.rate * unit * mean / (Load<V>(&roots) + step.epsilon),
          values + i);
  });
}

}  // namespace

extern constexpr TrainingKernels kTraining = {
    Contract,     ContractChannels,     AddRowProducts, AddMultiple,
    DotFloats,    FloatExtremes,        MaskGradient,   AddSloped,
    RoundToSteps, RoundToStepsGradient, UpdateByAdam};

}  // namespace octavo::kernels::OCTAVO_SET
