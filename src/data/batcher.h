#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "data/sample_source.h"
#include "octavo/tensor.h"

namespace octavo::data {

// Chooses samples from a source, and groups as many as one run of the model takes.
class Batcher {
 public:
  // Reads the first sample, so that data which does not fit is refused at once.
  Batcher(std::string name, std::unique_ptr<SampleSource> source, std::optional<int64_t> limit);

  // The last batch is filled up by repeating its last sample.
  std::optional<std::vector<Tensor>> Next();

  const std::string& name() const { return name_; }
  const SampleSource& source() const { return *source_; }
  int64_t batch_size() const { return batch_size_; }
  // How many samples are chosen, where that is known beforehand.
  std::optional<int64_t> size() const;
  int64_t samples_read() const { return samples_read_; }
  // Where in the source the chosen sample of this number is.
  int64_t PositionOf(int64_t sample) const;
  // Whether the source has run out, with no sample left unchosen.
  bool read_all() const { return exhausted_; }

 private:
  std::optional<std::vector<Row>> Take();

  std::string name_;
  std::unique_ptr<SampleSource> source_;
  std::optional<int64_t> limit_;
  std::optional<std::vector<Row>> first_;
  int64_t batch_size_ = 1;
  int64_t samples_read_ = 0;
  bool exhausted_ = false;
};

}  // namespace octavo::data
