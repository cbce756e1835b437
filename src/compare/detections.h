#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "compare/box_table.h"
#include "octavo/compare.h"

namespace octavo::report {

// Counts the float model's detections that the quantized one has too.
//
// No file says that it is a detector. So this starts from every way in which the outputs might hold
// boxes and scores, and drops each that the float model's results contradict.
class DetectionCounter {
 public:
  explicit DetectionCounter(const Model& original);

  bool may_be_detector() const { return !tallies_.empty(); }

  // One run's results, with real values in the float model's order and layout for `actual`.
  void Add(std::span<const TensorView> expected, OutputValues actual);

  // Nothing unless the float model is clearly a detector, and has detected something.
  std::optional<Detections> result() const;

 private:
  struct Tally {
    BoxOutputs guess;
    Detections counts;
    int64_t most_boxes = 0;
  };

  std::vector<TensorInfo> outputs_;
  bool suppresses_;
  std::vector<Tally> tallies_;
};

}  // namespace octavo::report
