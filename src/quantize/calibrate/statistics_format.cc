// Recordings as bytes.

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/error.h"
#include "base/stored_file.h"
#include "quantize/calibrate/recording.h"

namespace octavo::quantize {
namespace {

constexpr StoredFormat kStatisticsFormat = {"OCTSTATS", 2,
                                            "the calibration statistics are damaged or cut short"};

void WriteRangeLists(const std::vector<ChannelRanges>& lists, StoredWriter& writer) {
  writer.Put<uint64_t>(lists.size());
  for (const ChannelRanges& channels : lists) writer.PutList(channels);
}

void WriteStatistics(const Statistics& statistics, StoredWriter& writer) {
  writer.Put(statistics.cutoff);
  writer.Put<uint64_t>(statistics.cohorts.size());
  for (const auto& [magnitude, cohort] : statistics.cohorts) {
    writer.Put(magnitude);
    writer.Put(cohort.count);
    writer.Put(cohort.first);
    WriteRangeLists(cohort.extremes, writer);
  }
  writer.Put<uint64_t>(statistics.kept.size());
  for (const auto& [hash, sample] : statistics.kept) {
    writer.Put<uint64_t>(sample.size());
    for (const Tensor& input : sample) {
      writer.Put(input.dtype());
      writer.PutList(std::span(input.shape().begin(), input.shape().end()));
      writer.PutList(input.bytes());
    }
  }
}

std::vector<ChannelRanges> ReadRangeLists(StoredReader& reader) {
  std::vector<ChannelRanges> lists(reader.GetLength());
  for (ChannelRanges& channels : lists) {
    channels = reader.GetList<ChannelRanges>();
    for (const Range& range : channels) {
      reader.Require(range.lowest <= 0 && range.highest >= 0 && std::isfinite(range.magnitude()));
    }
  }
  return lists;
}

Tensor ReadKeptTensor(StoredReader& reader) {
  const auto dtype = reader.Get<DataType>();
  const auto sizes = reader.GetList<std::vector<int64_t>>();
  const auto bytes = reader.GetList<std::vector<std::byte>>();
  reader.Require(dtype <= DataType::kComplex64 && dtype != DataType::kUnsupported &&
                 sizes.size() <= Shape::kMaxRank);
  const TensorView view{dtype, Shape(sizes), bytes.data()};
  const auto is_bit = [](std::byte byte) { return byte <= std::byte{1}; };
  reader.Require(view.byte_size() == bytes.size() &&
                 (dtype != DataType::kBool || std::ranges::all_of(bytes, is_bit)));
  return Tensor(view);
}

// Adds the number of its samples to `total`.
Statistics ReadStatistics(StoredReader& reader, uint32_t file_version, int64_t& total) {
  Statistics statistics{.cutoff = reader.Get<uint64_t>()};
  // Version 1 chose its samples by another hash.
  if (file_version == 1) statistics.cutoff = UINT64_MAX;
  for (size_t left = reader.GetLength(); left > 0; --left) {
    const auto magnitude = reader.Get<Magnitude>();
    Cohort cohort{reader.Get<int64_t>(), reader.Get<int64_t>(), ReadRangeLists(reader)};
    reader.Require(cohort.count > 0 && cohort.count <= INT64_MAX - total && cohort.first >= 0 &&
                   !statistics.cohorts.contains(magnitude));
    const auto& others = statistics.cohorts;
    reader.Require(others.empty() ||
                   others.begin()->second.extremes.size() == cohort.extremes.size());
    total += cohort.count;
    statistics.cohorts[magnitude] = std::move(cohort);
  }
  for (size_t left = reader.GetLength(); left > 0; --left) {
    Sample sample;
    for (size_t inputs = reader.GetLength(); inputs > 0; --inputs) {
      sample.push_back(ReadKeptTensor(reader));
    }
    statistics.Keep(std::move(sample));
  }
  reader.Require(statistics.kept.empty() == statistics.cohorts.empty());
  return statistics;
}

Recording ReadRecording(StoredReader& reader, int64_t& total) {
  Recording part{.version = reader.Get<uint32_t>(), .model = reader.Get<uint64_t>()};
  part.names.resize(reader.GetLength());
  for (std::string& name : part.names) name = reader.GetList<std::string>();
  part.marks = ReadRangeLists(reader);
  part.statistics = ReadStatistics(reader, kStatisticsFormat.version, total);
  const auto& cohorts = part.statistics.cohorts;
  reader.Require(part.version >= 1 && part.version <= kStatisticsFormat.version &&
                 !cohorts.empty() && part.marks.size() == part.names.size());
  reader.Require(part.names.size() ==
                 (part.version == 1 ? 0 : cohorts.begin()->second.extremes.size()));
  return part;
}

}  // namespace

std::vector<std::byte> Serialize(const Recordings& recordings) {
  StoredWriter writer(kStatisticsFormat);
  writer.Put<uint64_t>(recordings.parts.size());
  for (const Recording& part : recordings.parts) {
    writer.Put(part.version);
    writer.Put(part.model);
    writer.Put<uint64_t>(part.names.size());
    for (const std::string& name : part.names) writer.PutList(name);
    WriteRangeLists(part.marks, writer);
    WriteStatistics(part.statistics, writer);
  }
  return std::move(writer).Finish();
}

Recordings ParseStatistics(std::span<const std::byte> bytes) {
  StoredReader reader(bytes, kStatisticsFormat);
  if (!reader.HasMagic()) Fail("these are not calibration statistics");
  const uint32_t version = reader.OpenVersion();
  Recordings recordings;
  int64_t total = 0;
  if (version == 1) {
    Recording part{.version = 1, .model = reader.Get<uint64_t>()};
    part.statistics = ReadStatistics(reader, version, total);
    if (total > 0) recordings.parts.push_back(std::move(part));
  } else if (version == kStatisticsFormat.version) {
    const size_t parts = reader.GetLength();
    reader.Require(parts <= Recordings::kMostParts);
    while (recordings.parts.size() < parts)
      recordings.parts.push_back(ReadRecording(reader, total));
  } else {
    Fail("the calibration statistics have version {}, and this Octavo reads up to version {}",
         version, kStatisticsFormat.version);
  }
  reader.Require(reader.rest().empty());
  for (const Recording& part : recordings.parts) {
    for (const auto& [magnitude, cohort] : part.statistics.cohorts) {
      reader.Require(cohort.first < total);
    }
  }
  return recordings;
}

}  // namespace octavo::quantize
