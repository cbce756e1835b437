#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "octavo/tensor.h"

// One output may hold things of very different sizes, such as a detector's boxes and its scores.
// Measured as a whole, the large ones would drown the small.
namespace octavo::quantize {

// Sums of squares, of some values and of their errors.
struct Energy {
  double signal = 0;
  double noise = 0;

  // Expected values that are not finite are left out. An actual NaN is infinite noise. Where
  // one list is shorter, it counts as ending in zeros.
  void Add(std::span<const float> expected, std::span<const float> actual);
  // Infinite without noise, and otherwise finite, since JSON has one word for all that is not.
  double sqnr_db() const;
};

// An output, or those of its channels that are of like size.
struct OutputPart {
  size_t output = 0;
  // The channels are indices along this axis, in order. There are none for a whole output.
  int axis = 0;
  std::vector<int64_t> channels;
  Energy energy;
  // What is left of the signal without each channel's mean.
  double variation = 0;
};

// One output's values and errors over many runs, summed along each axis that keeps its size.
class OutputEnergy {
 public:
  void Add(const Shape& shape, std::span<const float> expected, std::span<const float> actual);

  const Energy& whole() const { return whole_; }
  // Divides it along the axis whose channels differ most in size, if they differ much.
  std::vector<OutputPart> Parts(size_t output) const;

  struct Channel {
    Energy energy;
    double sum = 0;
    float lowest = 0;
    float highest = 0;
    int64_t count = 0;
    int64_t nonzero = 0;
  };

 private:
  Energy whole_;
  bool started_ = false;
  // Empty for an axis that is very long, or has changed its size.
  std::vector<std::vector<Channel>> axes_;
};

}  // namespace octavo::quantize
