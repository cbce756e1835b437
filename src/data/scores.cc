#include "data/scores.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "data/values.h"

namespace octavo::data {

std::optional<ScoreLayout> FindScores(const TensorView& result, const TensorInfo& info) {
  const Shape& shape = result.shape;
  const bool counts_things = info.scale == 0 && SizeOf(result.dtype) > 1 && !IsFloat(result.dtype);
  if (counts_things || result.dtype == DataType::kBool || shape.rank() == 0 || shape.count() == 0) {
    return std::nullopt;
  }
  if (shape.rank() == 1) return ScoreLayout{1, shape[0]};
  const int64_t classes = shape.count() / shape[0];
  if (*std::max_element(shape.begin() + 1, shape.end()) != classes) return std::nullopt;
  return ScoreLayout{shape[0], classes};
}

std::vector<int64_t> TopClasses(std::span<const float> scores, int64_t count) {
  std::vector<int64_t> classes(scores.size());
  std::iota(classes.begin(), classes.end(), 0);
  count = std::min(count, std::ssize(classes));
  const auto score = [&](int64_t index) {
    return std::isnan(scores[index]) ? -INFINITY : scores[index];
  };
  std::partial_sort(
      classes.begin(), classes.begin() + count, classes.end(),
      [&](int64_t a, int64_t b) { return score(a) != score(b) ? score(a) > score(b) : a < b; });
  classes.resize(count);
  return classes;
}

}  // namespace octavo::data
