#include "quantize/range.h"

#include <array>
#include <cstddef>
#include <cstring>

namespace octavo::quantize {
namespace {

// Four lanes are what every CPU has. Calibration scans each tensor of each sample, and plain loops
// of float comparisons are not vectorized.
constexpr size_t kLanes = 4;
using Floats = float __attribute__((vector_size(kLanes * sizeof(float))));

// Independent vectors, to hide the latency of each one's chain.
constexpr size_t kChains = 4;
using Block = std::array<float, kChains * kLanes>;

struct Chain {
  Floats lowest{};
  Floats highest{};
  // Comparisons pass over NaN. This sum of x * 0 stays zero only while every x is finite.
  Floats poison{};

  void Add(const float* values) {
    Floats x;
    std::memcpy(&x, values, sizeof(x));
    lowest = lowest < x ? lowest : x;
    highest = highest > x ? highest : x;
    poison += x * 0.0F;
  }
};

}  // namespace

std::optional<Range> FiniteRange(std::span<const float> values) {
  const size_t whole = values.size() - values.size() % Block().size();
  Block tail{};
  std::ranges::copy(values.subspan(whole), tail.begin());

  std::array<Chain, kChains> chains;
  for (size_t start = 0; start <= whole; start += tail.size()) {
    const float* block = start < whole ? &values[start] : tail.data();
#pragma GCC unroll 4
    for (size_t chain = 0; chain < kChains; ++chain) chains[chain].Add(block + chain * kLanes);
  }

  Range range;
  for (const Chain& chain : chains) {
    for (size_t lane = 0; lane < kLanes; ++lane) {
      if (chain.poison[lane] != 0) return std::nullopt;
      range.Include({chain.lowest[lane], chain.highest[lane]});
    }
  }
  return range;
}

}  // namespace octavo::quantize
