#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "octavo/tensor.h"

// Reading boxes and their scores from a detector's outputs.
namespace octavo::report {

// The places of a box's numbers, in an output that lists finished detections.
struct RowForm {
  int64_t width = 0;
  int64_t corners = 0;
  int64_t score = 0;
  int64_t label = 0;
  std::optional<int64_t> image;
};

// A guess at what some outputs hold. If the first two are one, each box has its scores beside it.
struct BoxOutputs {
  size_t boxes = 0;
  size_t scores = 0;
  std::optional<size_t> labels;
  std::optional<RowForm> rows;
};

// For a model with so many outputs, the most telling first.
std::vector<BoxOutputs> GuessBoxOutputs(size_t outputs);

struct Box {
  float left = 0;
  float top = 0;
  float right = 0;
  float bottom = 0;
  float score = 0;
  float label = 0;
  float image = 0;
};

using OutputValues = std::span<const std::vector<float>>;

class BoxTable {
 public:
  // Nothing if one run's results contradict the guess.
  static std::optional<BoxTable> Find(const BoxOutputs& guess, std::span<const Shape> shapes,
                                      OutputValues values);

  // These take the same results, or another model's in the same layout.
  int64_t Count(OutputValues values) const;
  // Each with its best class.
  std::vector<Box> Confident(OutputValues values) const;

 private:
  // Some of the `width` numbers that an output has for each box.
  struct Columns {
    size_t output = 0;
    int64_t width = 1;
    int64_t first = 0;
    // Above 1, the output is [images, width, stretch].
    int64_t stretch = 1;

    float At(OutputValues values, int64_t box, int64_t column = 0) const;
  };

  void PlaceRows(size_t output, const RowForm& form);
  bool PlaceTogether(size_t output, const Shape& shape);
  bool PlaceApart(const BoxOutputs& guess, std::span<const Shape> shapes);
  // It also finds the background class.
  bool HoldsScores(OutputValues values);
  bool HoldsCorners(OutputValues values) const;
  bool HoldsCentres(OutputValues values) const;
  Box BoxAt(OutputValues values, int64_t index) const;

  Columns boxes_;
  Columns scores_;
  int64_t classes_ = 1;
  std::optional<Columns> objectness_;
  std::optional<Columns> labels_;
  std::optional<Columns> images_;
  std::optional<int64_t> boxes_per_image_;
  std::optional<int64_t> background_;
  // A box is its centre and its size, and not two corners.
  bool centred_ = false;
};

}  // namespace octavo::report
