#pragma once

#include <span>
#include <vector>

#include "graph/graph.h"
#include "passes/fuse.h"
#include "quantize/plan/encoding.h"
#include "quantize/plan/grid.h"
#include "quantize/plan/plan.h"

namespace octavo::quantize {

struct WeightFormat {
  bool four_bit = false;
  bool per_channel = true;
  // If training rounded the weights: their grid, or one for each channel.
  std::span<const Grid> grids;
  // Whether the weights at positions 2k and 2k + 1 of a channel must sum to within kLargestPair.
  bool bounds_pairs = false;
};

// On x86 without VNNI, runtimes add two products of bytes in 16 bits, with saturation. 128 would
// do, but Octavo's own kernels tell only 127 from a conflict.
inline constexpr int kLargestPair = 127;

WeightFormat WeightFormatOf(const Node& node, const Plan& plan, size_t index,
                            std::span<const Grid> grids);

// Chooses the scales of one layer's constant weights and bias, given how its input is stored.
//
// A channel's scale is the finest that holds its weights, or else its learned one, and at which its
// sum, bias included, cannot overflow for any input.
class WeightedLayer {
 public:
  struct Encodings {
    Encoding weights;
    Encoding bias;
  };

  WeightedLayer(const Graph& graph, const Node& node, const Encoding& input, WeightFormat format);

  // The largest real value of one step of a sum, and of a whole sum.
  double coarsest_step() const;
  double largest_sum() const { return largest_sum_; }

  // The bias of a layer with real results stays as it is.
  Encodings Finish(const Encoding& result) const;

 private:
  DataType input_type_;
  double input_scale_;
  int axis_;
  bool four_bit_;
  Range range_;
  std::vector<double> scales_;
  double largest_sum_ = 0;
};

}  // namespace octavo::quantize
