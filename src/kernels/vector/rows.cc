#include "kernels/rows.h"

#include "kernels/vector/simd.h"
#include "numerics/functions.h"
#include "numerics/repeatable.h"

namespace octavo::kernels::OCTAVO_SET {
namespace {

constexpr auto kRowBlock = static_cast<int64_t>(kPartialSums);

// Stores `work(load)` at each place, where `load(row)` reads that place of a row. The last vector
// overlaps the one before, and a row shorter than a vector goes one by one.
template <class Work>
OCTAVO_INLINE void FillRow(int64_t count, float* output, const Work& work) {
  if (count < kLanes) {
    for (int64_t i = 0; i < count; ++i) output[i] = work([i](const float* row) { return row[i]; });
    return;
  }
  const auto at = [&](int64_t i) __attribute__((always_inline)) {
    return work([i](const float* row) { return Load<F32>(row + i); });
  };
  // Computed first, since the output may be the input.
  const F32 last = at(count - kLanes);
  for (int64_t i = 0; i + kLanes < count; i += kLanes) Store(at(i), output + i);
  Store(last, output + count - kLanes);
}

template <class Term>
OCTAVO_INLINE float SumShortRow(const float* values, int64_t count, const Term& term) {
  F32 vectors[kRowBlock / kLanes] = {};
  int64_t i = 0;
  for (; i + kRowBlock <= count; i += kRowBlock) {
    OCTAVO_UNROLL
    for (int v = 0; v < kRowBlock / kLanes; ++v)
      vectors[v] += term(Load<F32>(values + i + v * kLanes));
  }
  float sums[kRowBlock];
  __builtin_memcpy(sums, vectors, sizeof sums);
  for (; i < count; ++i) sums[i % kRowBlock] += term(values[i]);
  return AddPartialSums(sums);
}

// As InterleavedSum.
template <class Term>
OCTAVO_INLINE float SumRow(const float* values, int64_t count, const Term& term) {
  if (count <= kLongestFloatSum) return SumShortRow(values, count, term);
  double total = 0;
  for (int64_t i = 0; i < count; i += kLongestFloatSum) {
    total += SumShortRow(values + i, Min(count - i, kLongestFloatSum), term);
  }
  return static_cast<float>(total);
}

OCTAVO_INLINE float LargestOfRow(const float* values, int64_t count) {
  F32 lanes = Splat<F32>(values[0]);
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) lanes = Max(lanes, Load<F32>(values + i));
  float largest = values[0];
  OCTAVO_UNROLL
  for (int lane = 0; lane < kLanes; ++lane) largest = Max(largest, lanes[lane]);
  for (; i < count; ++i) largest = Max(largest, values[i]);
  return largest;
}

void SoftmaxRow(const float* logits, int64_t count, float beta, float* output) {
  const float largest = LargestOfRow(logits, count);
  FillRow(count, output,
          [=](const auto& load) { return lanes::Exp((load(logits) - largest) * beta); });
  const float share = 1 / SumRow(output, count, [](auto x) { return x; });
  FillRow(count, output, [=](const auto& load) { return load(output) * share; });
}

void LayerNormRow(const float* input, int64_t count, float epsilon, const float* scale,
                  const float* offset, float* output) {
  const auto size = static_cast<float>(count);
  const float mean = SumRow(input, count, [](auto x) { return x; }) / size;
  const float squares = SumRow(input, count, [=](auto x) { return (x - mean) * (x - mean); });
  const float factor = 1 / __builtin_sqrtf(squares / size + epsilon);
  FillRow(count, output, [=](const auto& load) {
    auto result = (load(input) - mean) * factor;
    if (scale != nullptr) result *= load(scale);
    if (offset != nullptr) result += load(offset);
    return result;
  });
}

}  // namespace

extern constexpr RowKernels kRowKernels = {SoftmaxRow, LayerNormRow};

}  // namespace octavo::kernels::OCTAVO_SET
