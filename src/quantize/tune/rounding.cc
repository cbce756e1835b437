#include "quantize/tune/rounding.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "base/arithmetic.h"
#include "quantize/plan/weighted_layer.h"

namespace octavo::quantize {
namespace {

// Errors are cancelled within blocks of inputs, whose size bounds the time that each weight takes.
constexpr int64_t kLargestBlock = 576;
constexpr int64_t kLargestBlockOfLargeLayer = 288;
constexpr int64_t kLargeLayer = 1 << 18;
constexpr int64_t kSmallestBlock = 16;
// With fewer rows for each input, fitting the misses would fit their noise.
constexpr int64_t kRowsPerFittedInput = 3;
// Added to the Gram matrix's diagonal, as a share of its mean: the first always, and the second
// times the ratio of inputs to rows.
constexpr float kLeastDamping = 0.002F;
constexpr float kDampingPerInput = 0.1F;

float OntoNearestStep(float weight, const Grid& grid) {
  const float steps = std::clamp(weight / grid.scale, static_cast<float>(grid.first - grid.zero),
                                 static_cast<float>(grid.last - grid.zero));
  return std::rint(steps) * grid.scale;
}

Matrix RoundingErrors(const Matrix& weights, const Matrix& rounded) {
  Matrix errors = weights;
  for (int64_t row = 0; row < errors.rows(); ++row) AddScaled(errors[row], -1, rounded[row]);
  return errors;
}

std::vector<float> ColumnVariances(const Matrix& matrix) {
  const std::vector<float> means = matrix.ColumnMeans();
  std::vector<float> variances(means.size());
  for (int64_t row = 0; row < matrix.rows(); ++row) {
    const std::span<const float> values = matrix[row];
    for (size_t c = 0; c < means.size(); ++c)
      variances[c] += (values[c] - means[c]) * (values[c] - means[c]);
  }
  for (float& variance : variances) variance /= static_cast<float>(matrix.rows());
  return variances;
}

// Some inputs less their means, whose share of the error the bias takes.
Matrix CentredColumns(const Matrix& inputs, std::span<const int64_t> columns,
                      std::span<const float> means) {
  Matrix centred(inputs.rows(), std::ssize(columns));
  for (int64_t row = 0; row < inputs.rows(); ++row) {
    const std::span<const float> source = inputs[row];
    const std::span<float> target = centred[row];
    for (size_t c = 0; c < columns.size(); ++c) target[c] = source[columns[c]] - means[columns[c]];
  }
  return centred;
}

}  // namespace

Rounded RoundToNearest(const Matrix& weights, std::span<const Grid> grids) {
  Rounded rounded{weights, std::vector<float>(weights.columns())};
  for (int64_t row = 0; row < weights.rows(); ++row) {
    const std::span<float> values = rounded.weights[row];
    for (size_t c = 0; c < values.size(); ++c) values[c] = OntoNearestStep(values[c], grids[c]);
  }
  return rounded;
}

// For inputs X, misses R and errors E of the weights, the loss is |XE + R|^2. With U'U = X'X, that
// is |UE + T|^2 and a constant, where U'T = X'R. U is triangular, so row j of UE + T depends only
// on the errors from j on: going backwards, each weight is rounded so as to make its own row
// smallest.
Rounded RoundWithCompensation(const Matrix& weights, std::span<const Grid> grids,
                              const Observations& seen, bool bounds_pairs,
                              MatrixMultiplier& multiplier) {
  const int64_t depth = weights.rows();
  const int64_t outputs = weights.columns();
  const int64_t rows = seen.inputs.rows();
  const int64_t largest = depth * outputs > kLargeLayer ? kLargestBlockOfLargeLayer : kLargestBlock;
  const int64_t block =
      CeilDiv(depth, CeilDiv(depth, std::clamp(rows / 2, kSmallestBlock, largest)));
  const bool fits_misses = rows >= kRowsPerFittedInput * depth;

  // The inputs that vary most come last, and so are rounded while most others can still make up.
  const std::vector<float> means = seen.inputs.ColumnMeans();
  const std::vector<float> variances = ColumnVariances(seen.inputs);
  Rounded rounded = RoundToNearest(weights, grids);
  if (!std::isfinite(std::accumulate(variances.begin(), variances.end(), 0.0F))) return rounded;
  std::vector<int64_t> order(depth);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order,
                           [&](int64_t a, int64_t b) { return variances[a] < variances[b]; });

  // Such weights keep their zeros, which a file need not store.
  int64_t zeros = 0;
  for (int64_t row = 0; row < depth; ++row) zeros += std::ranges::count(weights[row], 0.0F);
  const bool is_pruned = 2 * zeros >= depth * outputs;

  Matrix misses = seen.misses;
  for (int64_t end = depth; end > 0; end -= block) {
    const int64_t size = std::min(block, end);
    const auto columns = std::span<const int64_t>(order).subspan(end - size, size);
    const Matrix inputs = CentredColumns(seen.inputs, columns, means);
    Matrix factor = multiplier.Product(inputs.view().Transposed(), inputs.view());
    // The fewer the rows, the less their correlations are trusted.
    float trace = 0;
    for (int64_t j = 0; j < size; ++j) trace += factor[j][j];
    const float damping = trace * (kLeastDamping / static_cast<float>(size) +
                                   kDampingPerInput / static_cast<float>(rows));
    if (damping < std::numeric_limits<float>::min()) continue;
    FactorInPlace(factor, damping);

    Matrix targets(size, outputs);
    if (fits_misses) {
      multiplier.AddProduct(targets, inputs.view().Transposed(), misses.view());
      for (int64_t j = 0; j < size; ++j) {
        for (int64_t i = 0; i < j; ++i) AddScaled(targets[j], -factor[i][j], targets[i]);
        for (float& target : targets[j]) target /= factor[j][j];
      }
    }
    Matrix errors(size, outputs);
    for (int64_t j = size; j-- > 0;) {
      for (int64_t i = j + 1; i < size; ++i) AddScaled(targets[j], factor[j][i], errors[i]);
      const int64_t partner = bounds_pairs ? columns[j] ^ 1 : depth;
      for (int64_t c = 0; c < outputs; ++c) {
        const float weight = weights[columns[j]][c];
        float wanted = weight + targets[j][c] / factor[j][j];
        if (partner < depth) {
          // The partner holds its nearest step until its own turn.
          const float most = kLargestPair * grids[c].scale;
          wanted = std::clamp(wanted, -most - rounded.weights[partner][c],
                              most - rounded.weights[partner][c]);
        }
        const float step = is_pruned && weight == 0 ? 0 : OntoNearestStep(wanted, grids[c]);
        rounded.weights[columns[j]][c] = step;
        errors[j][c] = weight - step;
      }
    }
    if (fits_misses && end > size) multiplier.AddProduct(misses, inputs.view(), errors.view());
  }
  return rounded;
}

void CorrectBias(Rounded& rounded, const Matrix& weights, const Observations& seen) {
  const Matrix errors = RoundingErrors(weights, rounded.weights);
  const std::vector<float> means = seen.inputs.ColumnMeans();
  rounded.shifts = seen.misses.ColumnMeans();
  for (int64_t row = 0; row < errors.rows(); ++row)
    AddScaled(rounded.shifts, means[row], errors[row]);
}

double SquaredError(const Rounded& rounded, const Matrix& weights, const Observations& seen,
                    MatrixMultiplier& multiplier) {
  Matrix misses = seen.misses;
  multiplier.AddProduct(misses, seen.inputs.view(),
                        RoundingErrors(weights, rounded.weights).view());
  double sum = 0;
  for (int64_t row = 0; row < misses.rows(); ++row) {
    AddScaled(misses[row], -1, rounded.shifts);
    for (const double miss : misses[row]) sum += miss * miss;
  }
  return sum;
}

void NarrowGrids(const Matrix& weights, const Observations& seen, std::span<Grid> grids) {
  constexpr int kCandidates = 12;
  constexpr float kNarrowing = 0.04F;
  const std::vector<float> variances = ColumnVariances(seen.inputs);
  const Matrix columns(weights.view().Transposed());
  for (int64_t c = 0; c < columns.rows(); ++c) {
    const Grid widest = grids[c];
    double least = INFINITY;
    for (int candidate = 0; candidate < kCandidates; ++candidate) {
      Grid grid = widest;
      grid.scale *= 1 - kNarrowing * static_cast<float>(candidate);
      double error = 0;
      for (size_t i = 0; i < variances.size(); ++i) {
        const double miss = columns[c][i] - OntoNearestStep(columns[c][i], grid);
        error += variances[i] * miss * miss;
      }
      if (error < least) {
        least = error;
        grids[c] = grid;
      }
    }
  }
}

}  // namespace octavo::quantize
