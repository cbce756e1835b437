#include "octavo/evaluate.h"

#include <algorithm>
#include <array>
#include <utility>

#include "api/dataset_access.h"
#include "api/stopwatch.h"
#include "api/views.h"
#include "base/error.h"
#include "base/limits.h"
#include "data/labels.h"
#include "data/scores.h"
#include "data/values.h"

namespace octavo {
namespace {

// Reads the best classes of each sample from a session's results.
class Ranker {
 public:
  Ranker(const Session& session, std::span<const TensorView> results, int64_t batch_size) {
    for (; index_ < results.size(); ++index_) {
      output_ = session.outputs()[index_];
      shape_ = results[index_].shape;
      const auto layout = data::FindScores(results[index_], output_);
      // An output without a class axis has one score for each sample.
      if (layout && (layout->rows == batch_size || shape_ == Shape{batch_size})) {
        scores_ = shape_.count() / batch_size;
        return;
      }
    }
    Fail(
        "eval scores classifiers, and no output of this model holds one row of class scores for "
        "each sample; `octavo bench` times any model");
  }

  int64_t classes() const { return std::max<int64_t>(scores_, 2); }

  std::vector<std::vector<int64_t>> TopFive(std::span<const TensorView> results) const {
    if (results[index_].shape != shape_) {
      Fail("output {} changed its shape from {} to {}", Quoted(output_.name), ToString(shape_),
           ToString(results[index_].shape));
    }
    const std::vector<float> scores = data::RealValues(results[index_], output_);
    std::vector<std::vector<int64_t>> rankings;
    for (std::span rest = scores; !rest.empty(); rest = rest.subspan(scores_)) {
      rankings.push_back(scores_ == 1 ? RankProbability(rest[0])
                                      : data::TopClasses(rest.first(scores_), 5));
    }
    return rankings;
  }

 private:
  std::vector<int64_t> RankProbability(float score) const {
    if (score < 0 || score > 1) {
      Fail("output {} is a single score, and {} is not a probability", Quoted(output_.name), score);
    }
    return data::TopClasses(std::array{1 - score, score}, 2);
  }

  size_t index_ = 0;
  TensorInfo output_;
  Shape shape_;
  int64_t scores_ = 0;
};

// Counts hits with the labels as they are, and with all of them one higher.
class Scorer {
 public:
  Scorer(std::string source, data::Labels labels, const data::Batcher& samples, int64_t classes,
         std::optional<int64_t> offset)
      : source_(std::move(source)),
        labels_(std::move(labels.classes)),
        samples_(samples),
        classes_(classes),
        offset_(offset.value_or(0)) {
    if (const auto count = samples.source().size()) RequireCount(*count);
    if (labels_.empty()) Fail("{}: there are no labels", source_);
    if (offset_ < -kMaxElements || offset_ > kMaxElements) Fail("--label-offset is out of range");
    const auto range = std::ranges::minmax(labels_);
    if (range.min < -offset_ || range.max >= classes - offset_) {
      const bool start_at_one = range.min == 1 && range.max == classes;
      Fail("{}: the labels run from {} to {}{}, but the model's classes from 0 to {}{}", source_,
           range.min, range.max, offset ? Format(" before the offset of {}", offset_) : "",
           classes - 1, start_at_one ? "; give --label-offset -1" : "");
    }
    may_lack_background_ = !offset && !labels.by_name && range.max < classes - 1;
    lacks_a_folder_ = !offset && labels.lacks_a_folder;
  }

  void Add(int64_t sample, const std::vector<int64_t>& top_five) {
    const int64_t position = samples_.PositionOf(sample);
    if (position >= std::ssize(labels_)) {
      Fail("{}: there are only {} label(s), and more samples", source_, labels_.size());
    }
    for (int shift = 0; shift < 2; ++shift) {
      const int64_t label = labels_[position] + offset_ + shift;
      top1_[shift] += top_five[0] == label ? 1 : 0;
      top5_[shift] += std::ranges::count(top_five, label);
    }
  }

  void Conclude(Evaluation& result) const {
    if (samples_.read_all()) RequireCount(result.samples);
    const auto samples = static_cast<double>(result.samples);
    // One hit is no evidence, except where the background class is the convention.
    const double by_chance = std::max(samples / static_cast<double>(classes_),
                                      classes_ == data::kImageNetClasses + 1 ? 0.0 : 1.0);
    const int shift = may_lack_background_ && top1_[1] > 4 * std::max(top1_[0], by_chance) ? 1 : 0;
    if (shift == 1) {
      result.warnings.push_back(Format(
          "the model's class 0 seems to be a background class that the labels lack, so 1 was "
          "added to each; --label-offset 0 gives a top-1 of {:.2f}%",
          100 * top1_[0] / samples));
    } else if (lacks_a_folder_) {
      result.warnings.push_back(
          Format("one of the model's {} classes has no folder, and the accuracy is wrong unless it "
                 "is the last; give --class-names",
                 classes_));
    }
    result.label_offset = offset_ + shift;
    result.top1 = top1_[shift] / samples;
    result.top5 = top5_[shift] / samples;
  }

 private:
  void RequireCount(int64_t samples) const {
    if (std::ssize(labels_) == samples) return;
    Fail("{}: there are {} label(s) for {} sample(s)", source_, labels_.size(), samples);
  }

  std::string source_;
  std::vector<int64_t> labels_;
  const data::Batcher& samples_;
  int64_t classes_;
  int64_t offset_;
  bool may_lack_background_ = false;
  bool lacks_a_folder_ = false;
  std::array<double, 2> top1_{};
  std::array<double, 2> top5_{};
};

std::optional<Scorer> MakeScorer(const data::Batcher& samples, int64_t classes,
                                 const std::vector<std::string>& class_names,
                                 const EvaluateOptions& options) {
  const data::ClassIndex names(class_names);
  std::string source = "labels";
  std::optional<data::Labels> labels;
  if (const auto* numbers = std::get_if<std::vector<int64_t>>(&options.labels)) {
    labels = {*numbers};
  } else if (const auto* file = std::get_if<std::filesystem::path>(&options.labels)) {
    source = file->string();
    labels = InContext(source, [&] { return data::ReadLabels(*file, samples.source(), names); });
  } else if (const data::ImageFolder* folder = samples.source().folder()) {
    source = samples.name();
    labels = InContext(source, [&] { return data::LabelsFromFolders(*folder, names, classes); });
  }
  if (!labels) return std::nullopt;
  return Scorer(source, std::move(*labels), samples, classes, options.label_offset);
}

}  // namespace

Evaluation Evaluate(Session& session, Dataset& data, const EvaluateOptions& options) {
  const data::Batcher& samples = DatasetAccess::Unwrap(data);
  if (samples.samples_read() > 0) Fail("{}: the data has already been read from", samples.name());
  std::optional<std::vector<Tensor>> batch = data.Next();

  // This first run also keeps planning out of the time.
  const Ranker ranker(session, session.Run(ViewsOf(*batch)), samples.batch_size());
  Evaluation result{.warnings = data.warnings()};
  result.predictions.resize(ranker.classes());
  if (!options.class_names.empty()) {
    result.class_names = ReadClassNames(options.class_names, ranker.classes());
  }
  std::optional<Scorer> scorer = MakeScorer(samples, ranker.classes(), result.class_names, options);

  for (; batch; batch = data.Next()) {
    const std::vector<TensorView> inputs = ViewsOf(*batch);
    session.ResetState();
    const Stopwatch stopwatch;
    const std::span<const TensorView> results = session.Run(inputs);
    result.seconds += stopwatch.seconds();

    for (const std::vector<int64_t>& top_five : ranker.TopFive(results)) {
      if (result.samples == samples.samples_read()) break;
      ++result.predictions[top_five[0]];
      if (scorer) scorer->Add(result.samples, top_five);
      ++result.samples;
    }
    if (options.progress)
      options.progress("evaluating", result.samples, samples.size().value_or(0));
  }

  if (scorer) {
    scorer->Conclude(result);
  } else {
    result.warnings.emplace_back(
        "there is no accuracy without labels: give --labels, or class folders");
  }
  return result;
}

}  // namespace octavo
