#include "data/batcher.h"

#include <algorithm>
#include <utility>

#include "base/error.h"

namespace octavo::data {

Batcher::Batcher(std::string name, std::unique_ptr<SampleSource> source,
                 std::optional<int64_t> limit)
    : name_(std::move(name)), source_(std::move(source)), limit_(limit), first_(source_->Read(0)) {
  if (!first_) Fail("{}: there are no samples", name_);
  batch_size_ = first_->front().batch;
}

std::optional<int64_t> Batcher::size() const {
  const std::optional<int64_t> available = source_->size();
  return available && limit_ ? std::min(available, limit_) : available;
}

int64_t Batcher::PositionOf(int64_t sample) const {
  // Sorted files come class by class, so a folder's samples are spread over all of them.
  return source_->folder() != nullptr ? sample * source_->size().value() / size().value() : sample;
}

std::optional<std::vector<Row>> Batcher::Take() {
  if (exhausted_ || samples_read_ == limit_) return std::nullopt;
  std::optional<std::vector<Row>> sample =
      first_ ? std::exchange(first_, std::nullopt) : source_->Read(PositionOf(samples_read_));
  exhausted_ = !sample;
  if (sample) ++samples_read_;
  return sample;
}

std::optional<std::vector<Tensor>> Batcher::Next() {
  std::vector<std::vector<Row>> columns;
  for (int64_t index = 0; index < batch_size_; ++index) {
    std::optional<std::vector<Row>> sample = Take();
    if (!sample) break;
    columns.resize(sample->size());
    for (size_t input = 0; input < columns.size(); ++input) {
      Row& row = (*sample)[input];
      if (row.batch != batch_size_) {
        Fail(
            "{}: one input takes {} sample(s) a run and another {}; give samples the inputs' "
            "shapes",
            name_, batch_size_, row.batch);
      }
      columns[input].push_back(std::move(row));
    }
  }
  if (columns.empty()) return std::nullopt;

  std::vector<Tensor> batch;
  for (std::vector<Row>& rows : columns) {
    InContext(name_, [&] { batch.push_back(Stack(std::move(rows), batch_size_)); });
  }
  return batch;
}

}  // namespace octavo::data
