#pragma once

#include <cstdint>
#include <numeric>
#include <utility>
#include <vector>

namespace octavo::train {

// The SplitMix64 generator. A stream is named by what it is for, so a run that resumes needs no
// saved state to draw the same numbers. Unlike <random>'s distributions, it is alike everywhere.
class Random {
 public:
  enum class Use : uint8_t { kHoldingOut, kShuffling, kAugmenting };

  Random(uint64_t seed, Use use, uint64_t index) : state_(seed) {
    state_ = Next() + static_cast<uint64_t>(use);
    state_ = Next() + index;
  }

  int64_t Below(int64_t count) { return static_cast<int64_t>(Next() % count); }
  // From 0 up to 1.
  float Fraction() { return static_cast<float>(Next() >> 40) * 0x1p-24F; }

  std::vector<int64_t> Permutation(int64_t count) {
    std::vector<int64_t> order(count);
    std::iota(order.begin(), order.end(), 0);
    for (int64_t i = count - 1; i > 0; --i) std::swap(order[i], order[Below(i + 1)]);
    return order;
  }

 private:
  uint64_t Next() {
    uint64_t bits = state_ += 0x9E3779B97F4A7C15;
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9;
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EB;
    return bits ^ bits >> 31;
  }

  uint64_t state_;
};

}  // namespace octavo::train
