#pragma once

#include <cstdint>
#include <vector>

#include "kernels/kernel_set.h"
#include "runtime/layers/panel.h"

namespace octavo {

// Arranges a panel for byte products, which are faster than word products but limit the weights.
//
// A step whose weights are past the limits is repeated on the same activations, with each repeat
// taking as much of them as it can. That covers uint8 weights, which span nine bits. Where
// neighbouring products saturate, the panel may also shuffle its activations, to give every large
// weight a small or opposite neighbour.
class BytePanel {
 public:
  BytePanel(const kernels::KernelSet& kernels, const Layer& layer, const DepthRuns& runs,
            int64_t first, int64_t count, int64_t width);

  // For each row, as the number of word steps that would take as long.
  double cost() const;
  int64_t WeightSum(int64_t column) const { return sums_[column]; }

  PackedPanel Pack(const Lowering& lowering) &&;

 private:
  // The slots of one step, which need not be neighbours in `weights_`.
  struct Step {
    uint32_t offset;
    const uint32_t* slots;
  };

  void PairUp(const DepthRuns& runs);
  void AddStep(const Step& step);
  bool Conflict(uint32_t a, uint32_t b) const;

  int64_t depth_;
  bool pairs_saturate_;
  int64_t block_;
  PanelWeights<int16_t> weights_;
  std::vector<int64_t> sums_;
  // Which slot of `weights_` each position along the depth holds.
  std::vector<uint32_t> slots_;
  std::vector<int8_t> packed_;
  PackedPanel panel_;
};

}  // namespace octavo
