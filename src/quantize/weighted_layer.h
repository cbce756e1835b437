#pragma once

#include <cstddef>
#include <vector>

#include "graph/graph.h"
#include "quantize/encoding.h"

namespace octavo::quantize {

// The operands of a node with ScaleRule::kWeighted.
inline constexpr size_t kWeightsSlot = 1;
inline constexpr size_t kBiasSlot = 2;

// The axis of the weights that runs over the result's channels.
int ChannelAxis(const Node& node);

struct WeightFormat {
  bool four_bit = false;
  bool per_channel = true;
};

// Chooses the scales of one layer's constant weights and bias, given how its input is stored.
//
// A channel's scale is the finest that holds its weights and at which its sum, bias included,
// cannot overflow for any input.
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

  Encodings Finish(double output_scale) const;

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
