#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "octavo/tensor.h"

// Reading a classifier's output.
namespace octavo::data {

struct ScoreLayout {
  int64_t rows = 1;
  int64_t classes = 0;
};

// Nothing unless the result is a row of real numbers for each sample, such as [2, 1, 1, 10].
std::optional<ScoreLayout> FindScores(const TensorView& result, const TensorInfo& info);

// Up to `count` classes, best first. A tie goes to the lower number, and NaN comes last.
std::vector<int64_t> TopClasses(std::span<const float> scores, int64_t count);

}  // namespace octavo::data
