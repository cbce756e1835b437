#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "quantize/budget.h"
#include "quantize/calibrate/range.h"
#include "quantize/calibrate/sample_runner.h"

namespace octavo::quantize {

// How messages call a sample.
std::string DescribeSample(int64_t index);

// The binary exponent of the largest value in a sample's first real input, its second, and the
// rest.
using Magnitude = std::array<int16_t, 3>;
Magnitude MagnitudeOf(const Sample& sample);

// The samples of one Magnitude. Keeping them apart lets outliers be left out after merging.
struct Cohort {
  int64_t count = 0;
  // The position of the first, for messages.
  int64_t first = INT64_MAX;
  // For each value of the graph.
  std::vector<ChannelRanges> extremes;

  void Include(const Cohort& other);
};

// All that quantizing keeps of its samples. But for the positions that messages give, it is the
// same in whatever order and shards they come.
struct Statistics {
  std::map<Magnitude, Cohort> cohorts;
  // The samples whose contents have the smallest hashes, up to a limit on their number and size.
  std::map<uint64_t, Sample> kept;
  // The smallest hash that did not fit.
  uint64_t cutoff = UINT64_MAX;
  // The limit on their size, which is not stored.
  uint64_t room = Budget({}).samples;

  int64_t samples() const;
  void Keep(Sample&& sample);
  // The same for a sample whose hash is given.
  void Keep(uint64_t hash, Sample&& sample);
  void Include(const Statistics& other);
  // Removes the few samples whose values dwarf those of all others, and returns warnings for them.
  std::vector<std::string> DropOutliers();
  std::vector<ChannelRanges> Extremes() const;
};

}  // namespace octavo::quantize
