#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "runtime/layers/layer.h"
#include "runtime/step.h"
#include "runtime/steps/flat.h"

namespace octavo {

// Some output rows of one image, and the share of the channels that one task computes for them.
struct Band {
  int64_t image = 0;
  int64_t first_row = 0;
  int64_t rows = 0;
  int64_t share = 0;
  const std::byte* input = nullptr;
  // The band's first pixel.
  std::byte* output = nullptr;
  std::byte* scratch = nullptr;
};

// What the ways of computing a Layer have in common: they work band by band, inside the cache, and
// elementwise work that follows is done on each band while it is still there.
class LayerStep : public Step {
 public:
  void Run(Workspace& workspace) const final { RunOn(workspace.Read(inputs[0]), workspace); }
  void RunOn(const std::byte* input, Workspace& workspace) const;

  // Makes `op` the next thing done to the results. Its operand `own` stands for them, and any other
  // has their shape.
  void Append(FlatOp op, ValueId own);

 protected:
  LayerStep(const Lowering& lowering, const Layer& layer);

  struct Split {
    // The most rows whose working set stays in the cache.
    int64_t most_rows = 1;
    // Bands are a multiple of this many rows, where they can be.
    int64_t row_multiple = 1;
    // Threads may take different channels of one band, in up to this many shares.
    int64_t most_shares = 1;
    // Of the whole layer, roughly.
    double cycles = 0;
  };
  void SplitIntoBands(const Split& split);

  // With few rows for each weight, a large layer would wait for memory in each panel's first tile.
  // So this spreads the fetching of the next panel, which follows in memory, over all the tiles.
  void PrefetchNextPanel(const AlignedBuffer& weights, kernels::Product& product) const;

  virtual void RunBand(const Band& band) const = 0;

  int64_t band_rows() const { return band_rows_; }
  int64_t shares() const { return shares_; }
  // The panels whose channels are this band's share.
  template <class Panel>
  std::span<const Panel> ShareOf(const Band& band, const std::vector<Panel>& panels) const {
    const auto start = [&](int64_t share) {
      return panels.begin() + std::ssize(panels) * share / shares_;
    };
    return {start(band.share), start(band.share + 1)};
  }
  // Output `pixel` of a band.
  std::byte* OutputAt(const Band& band, int64_t pixel) const {
    return band.output + pixel * output_channels_ * element_bytes_;
  }

  const kernels::KernelSet& kernels_;
  const int64_t columns_;
  const int64_t output_channels_;
  const Bounds<float> real_bounds_;
  const bool is_float_;

 private:
  struct Tail {
    FlatOp op;
    ValueId own;
  };

  void RunTails(const Workspace& workspace, int64_t first_pixel, int64_t pixels) const;

  const int64_t batch_;
  const int64_t rows_;
  const int64_t element_bytes_;
  int64_t threads_;
  const bool streams_weights_;
  int64_t row_multiple_ = 1;
  int64_t band_rows_ = 1;
  int64_t bands_per_image_ = 1;
  int64_t shares_ = 1;
  std::vector<Tail> tails_;
};

// Each gives null for a layer that it does not suit.
std::unique_ptr<LayerStep> MakeDepthwiseStep(const Lowering& lowering, const Layer& layer);
std::unique_ptr<LayerStep> MakeWinogradStep(const Lowering& lowering, const Layer& layer);
// Suits all.
std::unique_ptr<LayerStep> MakeDirectStep(const Lowering& lowering, const Layer& layer);

// The best of those, or null if the node is left to its reference.
std::unique_ptr<LayerStep> LowerLayer(const Lowering& lowering, const Node& node);

}  // namespace octavo
