#include "quantize/calibrate/statistics.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/format.h"
#include "base/hash.h"

namespace octavo::quantize {
namespace {

constexpr size_t kMostKeptSamples = 500;
// This many are kept whatever their size.
constexpr size_t kFewestKeptSamples = 8;

// The exponent of inputs that are all zero, or absent.
constexpr int16_t kNoMagnitude = INT16_MIN;
// Outliers are at least eight times as large as every other sample, and one in twenty at most.
constexpr int kOutlierGap = 4;
constexpr int64_t kSamplesPerOutlier = 20;
// A single one is recognised among fewer samples.
constexpr int64_t kFewestWithOutlier = 8;

// The exponent from which samples are outliers in one part of their Magnitude.
int FirstOutlyingExponent(const Statistics& statistics, size_t part) {
  std::map<int, int64_t> counts;
  int64_t total = 0;
  for (const auto& [magnitude, cohort] : statistics.cohorts) {
    if (magnitude[part] == kNoMagnitude) continue;
    counts[magnitude[part]] += cohort.count;
    total += cohort.count;
  }
  const int64_t most = std::max<int64_t>(total / kSamplesPerOutlier, total >= kFewestWithOutlier);
  int64_t remaining = total;
  int previous = 0;
  for (const auto& [exponent, count] : counts) {
    if (remaining <= most && exponent - previous >= kOutlierGap) return exponent;
    remaining -= count;
    previous = exponent;
  }
  return INT32_MAX;
}

}  // namespace

std::string DescribeSample(int64_t index) {
  return Format("calibration sample {} (counting from 0)", index);
}

Magnitude MagnitudeOf(const Sample& sample) {
  Magnitude magnitude = {kNoMagnitude, kNoMagnitude, kNoMagnitude};
  size_t reals = 0;
  for (const Tensor& input : sample) {
    if (input.dtype() != DataType::kFloat32) continue;
    int16_t& exponent = magnitude[std::min(reals++, magnitude.size() - 1)];
    const float largest = FiniteRange(input.values<float>()).value_or(Range{}).magnitude();
    if (largest > 0) exponent = std::max(exponent, static_cast<int16_t>(std::ilogb(largest)));
  }
  return magnitude;
}

void Cohort::Include(const Cohort& other) {
  count += other.count;
  first = std::min(first, other.first);
  extremes.resize(std::max(extremes.size(), other.extremes.size()));
  for (size_t id = 0; id < other.extremes.size(); ++id) {
    IncludeChannels(extremes[id], other.extremes[id]);
  }
}

int64_t Statistics::samples() const {
  int64_t total = 0;
  for (const auto& [magnitude, cohort] : cohorts) total += cohort.count;
  return total;
}

void Statistics::Keep(Sample&& sample) {
  uint64_t hash = 0;
  for (const Tensor& input : sample) hash = HashBytes(input.bytes(), hash);
  Keep(hash, std::move(sample));
}

void Statistics::Keep(uint64_t hash, Sample&& sample) {
  if (hash >= cutoff) return;
  kept.try_emplace(hash, std::move(sample));

  size_t count = 0;
  size_t bytes = 0;
  for (auto entry = kept.begin(); entry != kept.end(); ++entry) {
    for (const Tensor& input : entry->second) bytes += input.bytes().size();
    if (++count > kMostKeptSamples || (count > kFewestKeptSamples && bytes > room)) {
      cutoff = entry->first;
      kept.erase(entry, kept.end());
      return;
    }
  }
}

void Statistics::Include(const Statistics& other) {
  for (const auto& [magnitude, cohort] : other.cohorts) cohorts[magnitude].Include(cohort);
  cutoff = std::min(cutoff, other.cutoff);
  kept.erase(kept.lower_bound(cutoff), kept.end());
  for (const auto& [hash, sample] : other.kept) Keep(hash, Sample(sample));
}

std::vector<std::string> Statistics::DropOutliers() {
  std::vector<std::string> warnings;
  for (size_t part = 0; part < Magnitude().size(); ++part) {
    const int limit = FirstOutlyingExponent(*this, part);
    const auto is_outlier = [&](const auto& entry) {
      return MagnitudeOf(entry.second)[part] >= limit;
    };
    if (limit == INT32_MAX || (!kept.empty() && std::ranges::all_of(kept, is_outlier))) continue;
    std::erase_if(kept, is_outlier);
    Cohort dropped;
    std::erase_if(cohorts, [&](const auto& entry) {
      if (entry.first[part] >= limit) dropped.Include(entry.second);
      return entry.first[part] >= limit;
    });
    warnings.push_back(Format(
        "{} is left out as an outlier{}: its values reach {:.3g} or more, far beyond those of the "
        "other samples. Check that all are scaled alike",
        DescribeSample(dropped.first),
        dropped.count > 1 ? Format(", with {} more", dropped.count - 1) : "",
        std::ldexp(1.0, limit)));
  }
  return warnings;
}

std::vector<ChannelRanges> Statistics::Extremes() const {
  Cohort all;
  for (const auto& [magnitude, cohort] : cohorts) all.Include(cohort);
  return all.extremes;
}

}  // namespace octavo::quantize
