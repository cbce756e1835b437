#pragma once

#include <span>
#include <vector>

#include "quantize/plan/grid.h"
#include "quantize/tune/matrix.h"

// Rounding the weights of one matrix product, or of one group of a convolution's channels.
namespace octavo::quantize {

// What the product is given, with a row for each position in a sample.
struct Observations {
  // In the quantized model.
  Matrix inputs;
  // The float model's results, less those that the float weights give on `inputs`.
  Matrix misses;
};

struct Rounded {
  // Like the float weights: a row for each input, and a column for each output.
  Matrix weights;
  // To be added to the bias.
  std::vector<float> shifts;
};

// Each weight on its own, with a grid for each column, and no shift.
Rounded RoundToNearest(const Matrix& weights, std::span<const Grid> grids);

// Rounds the weights one input after another, and moves those still to come so as to cancel the
// error so far, as GPTQ (Frantar et al., 2022) does. With enough rows, they also cancel what they
// can of the misses. With `bounds_pairs`, rows 2k and 2k + 1 sum to within kLargestPair steps.
Rounded RoundWithCompensation(const Matrix& weights, std::span<const Grid> grids,
                              const Observations& seen, bool bounds_pairs,
                              MatrixMultiplier& multiplier);

// Sets the shifts so that the mean error is zero.
void CorrectBias(Rounded& rounded, const Matrix& weights, const Observations& seen);

double SquaredError(const Rounded& rounded, const Matrix& weights, const Observations& seen,
                    MatrixMultiplier& multiplier);

// Narrows each column's grid as far as clipping its largest weights pays.
void NarrowGrids(const Matrix& weights, const Observations& seen, std::span<Grid> grids);

}  // namespace octavo::quantize
