#include "compare/box_table.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "octavo/compare.h"

namespace octavo::report {
namespace {

constexpr int64_t kBoxNumbers = 4;
constexpr size_t kMostDetectorOutputs = 8;
constexpr int64_t kFewestAnchors = 16;
// For sums and bounds that hold but for rounding.
constexpr float kScoreSlack = 0.01F;
// Boxes from 0 to 1 may reach a little past the image.
constexpr float kLargestFraction = 2;
// As Ultralytics, YOLOv7, OpenCV's SSD and PaddleDetection write them.
constexpr std::array kRowForms = {RowForm{6, 0, 4, 5}, RowForm{7, 1, 6, 5, 0},
                                  RowForm{7, 3, 2, 1, 0}, RowForm{6, 2, 1, 0}};

bool IsScore(float value) { return value >= 0 && value <= 1 + kScoreSlack; }
bool IsWhole(float value) { return value == std::floor(value); }

}  // namespace

std::vector<BoxOutputs> GuessBoxOutputs(size_t outputs) {
  std::vector<BoxOutputs> guesses;
  if (outputs > kMostDetectorOutputs) return guesses;
  for (size_t boxes = 0; boxes < outputs; ++boxes) {
    for (const RowForm& form : kRowForms) guesses.push_back({boxes, boxes, {}, form});
    for (size_t scores = 0; scores < outputs; ++scores) {
      for (size_t labels = 0; labels < outputs && scores != boxes; ++labels) {
        if (labels != boxes && labels != scores) guesses.push_back({boxes, scores, labels});
      }
    }
    for (size_t scores = 0; scores < outputs; ++scores) guesses.push_back({boxes, scores});
  }
  return guesses;
}

float BoxTable::Columns::At(OutputValues values, int64_t box, int64_t column) const {
  return values[output][(box / stretch * width + first + column) * stretch + box % stretch];
}

std::optional<BoxTable> BoxTable::Find(const BoxOutputs& guess, std::span<const Shape> shapes,
                                       OutputValues values) {
  const Shape& shape = shapes[guess.boxes];
  if (shape.rank() < 2) return std::nullopt;
  BoxTable table;
  if (guess.rows) {
    if (shape.back() != guess.rows->width) return std::nullopt;
    table.PlaceRows(guess.boxes, *guess.rows);
  } else if (!(guess.boxes == guess.scores ? table.PlaceTogether(guess.boxes, shape)
                                           : table.PlaceApart(guess, shapes))) {
    return std::nullopt;
  }
  if (shape.rank() > 2 && shape[0] > 1) table.boxes_per_image_ = table.Count(values) / shape[0];
  if (!table.HoldsScores(values)) return std::nullopt;
  table.centred_ = !table.HoldsCorners(values);
  if (table.centred_ && (table.labels_ || !table.HoldsCentres(values))) return std::nullopt;
  return table;
}

void BoxTable::PlaceRows(size_t output, const RowForm& form) {
  boxes_ = {output, form.width, form.corners};
  scores_ = {output, form.width, form.score};
  labels_ = {output, form.width, form.label};
  if (form.image) images_ = {output, form.width, *form.image};
}

// YOLOv8's [images, 4 + classes, anchors], or YOLOv5's [images, anchors, 5 + classes].
bool BoxTable::PlaceTogether(size_t output, const Shape& shape) {
  if (shape.rank() != 3) return false;
  const bool anchors_last = shape[2] > shape[1];
  const int64_t width = std::min(shape[1], shape[2]);
  if (width <= kBoxNumbers || std::max(shape[1], shape[2]) < kFewestAnchors) return false;
  boxes_ = scores_ = {output, width, 0, anchors_last ? shape[2] : 1};
  scores_.first = kBoxNumbers;
  if (!anchors_last && width > kBoxNumbers + 1) {
    objectness_ = scores_;
    ++scores_.first;
  }
  classes_ = width - scores_.first;
  return true;
}

bool BoxTable::PlaceApart(const BoxOutputs& guess, std::span<const Shape> shapes) {
  const Shape& boxes = shapes[guess.boxes];
  const Shape& scores = shapes[guess.scores];
  const bool anchors_last = boxes.back() != kBoxNumbers;
  if (anchors_last && (boxes.rank() != 3 || boxes[1] != kBoxNumbers)) return false;
  const int64_t count = boxes.count() / kBoxNumbers;
  boxes_ = {guess.boxes, kBoxNumbers, 0, anchors_last ? std::max<int64_t>(boxes[2], 1) : 1};
  scores_ = {guess.scores};
  if (guess.labels) labels_ = {*guess.labels};
  if (scores.count() == count) return !guess.labels || shapes[*guess.labels].count() == count;
  if (guess.labels || count == 0 || scores.rank() < 2 || scores.count() == 0) return false;

  if (scores.count() / scores.back() == count) {
    classes_ = scores.back();
  } else if (scores.rank() == 3 && scores[0] * scores[2] == count) {
    classes_ = scores[1];
    scores_.stretch = scores[2];
  } else {
    return false;
  }
  scores_.width = classes_;
  return true;
}

int64_t BoxTable::Count(OutputValues values) const {
  const auto rows = [&](const Columns& columns) {
    return std::ssize(values[columns.output]) / columns.width / columns.stretch * columns.stretch;
  };
  return std::min({rows(boxes_), rows(scores_), rows(labels_.value_or(scores_))});
}

bool BoxTable::HoldsScores(OutputValues values) {
  const int64_t count = Count(values);
  std::vector<double> totals(classes_);
  bool sum_to_one = classes_ > 1 && !objectness_;
  bool only_whole = true;
  for (int64_t box = 0; box < count; ++box) {
    if (objectness_ && !IsScore(objectness_->At(values, box))) return false;
    if (labels_ && !IsWhole(labels_->At(values, box))) return false;
    if (images_ && !IsWhole(images_->At(values, box))) return false;
    float sum = 0;
    for (int64_t column = 0; column < classes_; ++column) {
      const float score = scores_.At(values, box, column);
      if (!IsScore(score)) return false;
      sum += score;
      totals[column] += score;
      only_whole = only_whole && IsWhole(score);
    }
    sum_to_one = sum_to_one && std::abs(sum - 1) < kScoreSlack;
  }
  const auto commonest = std::ranges::max_element(totals);
  if (sum_to_one) background_ = commonest - totals.begin();
  // Many zeros and ones are rather labels or a mask.
  return !only_whole || *commonest < kFewestAnchors;
}

bool BoxTable::HoldsCorners(OutputValues values) const {
  for (int64_t index = 0, count = Count(values); index < count; ++index) {
    const Box box = BoxAt(values, index);
    // Places without a detection may hold anything.
    const bool counts = !labels_ || box.score >= Detections::kLowestScore;
    if (counts && !(box.left <= box.right && box.top <= box.bottom)) return false;
  }
  return true;
}

bool BoxTable::HoldsCentres(OutputValues values) const {
  const int64_t count = Count(values);
  std::array<double, 2> sums{};
  float largest = 0;
  int64_t confident = 0;
  for (int64_t index = 0; index < count; ++index) {
    for (int64_t axis = 0; axis < 2; ++axis) {
      const float centre = boxes_.At(values, index, axis);
      if (!(boxes_.At(values, index, 2 + axis) >= 0)) return false;
      sums[axis] += centre;
      largest = std::max(largest, centre);
    }
    confident += BoxAt(values, index).score >= Detections::kLowestScore ? 1 : 0;
  }
  // Anchors cover the image, so their centres average far from its edges.
  const bool in_pixels = largest > kLargestFraction;
  const auto [lower, higher] = std::minmax(sums[0], sums[1]);
  if (in_pixels) return lower > 0.05 * largest * count;
  // Any probabilities might pass for fractions, but few of a detector's anchors see something.
  return lower > 0.3 * count && higher < 0.7 * count && 2 * confident < count;
}

Box BoxTable::BoxAt(OutputValues values, int64_t index) const {
  const auto number = [&](int64_t column) { return boxes_.At(values, index, column); };
  Box box{number(0), number(1), number(2), number(3)};
  if (centred_) {
    box = {number(0) - number(2) / 2, number(1) - number(3) / 2, number(0) + number(2) / 2,
           number(1) + number(3) / 2};
  }
  for (int64_t column = 0; column < classes_; ++column) {
    const float score = scores_.At(values, index, column);
    if (column == background_ || !(score > box.score)) continue;
    box.score = score;
    box.label = static_cast<float>(column);
  }
  if (objectness_) box.score *= objectness_->At(values, index);
  if (labels_) box.label = labels_->At(values, index);
  const int64_t image = boxes_per_image_ > 0 ? index / *boxes_per_image_ : 0;
  box.image = images_ ? images_->At(values, index) : static_cast<float>(image);
  return box;
}

std::vector<Box> BoxTable::Confident(OutputValues values) const {
  std::vector<Box> boxes;
  for (int64_t index = 0, count = Count(values); index < count; ++index) {
    const Box box = BoxAt(values, index);
    const bool has_area = box.left < box.right && box.top < box.bottom;
    if (box.score >= Detections::kLowestScore && has_area && std::isfinite(box.image))
      boxes.push_back(box);
  }
  return boxes;
}

}  // namespace octavo::report
