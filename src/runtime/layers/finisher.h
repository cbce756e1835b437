#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "kernels/kernel_set.h"
#include "runtime/layers/layer.h"

namespace octavo {

// Rows of 32-bit sums in scratch memory, on their way to the output.
struct Sums {
  const std::byte* data = nullptr;
  int64_t rows = 0;
  // Elements from one row to the next.
  int64_t stride = 0;
  // An int16 layer splits long sums into parts that cannot overflow, this many elements apart.
  int64_t parts = 1;
  int64_t part_stride = 0;
  // As in kernels::WideSums.
  int64_t upper_parts = 0;
};

// The last stage of a layer for a run of output channels: their bias, and how their sums become
// output values. A layer that gives its sums only has them copied.
class Finisher {
 public:
  struct Channels {
    // Past the layer's last channel they start over, as the next pixel's do in memory.
    int64_t first = 0;
    int64_t count = 0;
    // The number of sums in a row: a multiple of the vector. If that is more than a panel, it is
    // a multiple of four vectors, and there is only one row.
    int64_t width = 0;
    // The initial sums are in the order of kernels::PairedChannel.
    bool paired = false;
  };

  Finisher(const Packer& packer, const Layer& layer, const Channels& channels);

  const Channels& channels() const { return channels_; }
  // The layer's channel at a position in a row of sums, or -1 if that position is spare.
  int64_t ChannelAt(int64_t position) const;

  // Whether the kernel may store its sums in the output, with nothing left to do.
  bool is_idle() const { return gives_sums_ && channels_.count == channels_.width; }
  // Whether Finish takes the sums in that paired order too.
  bool takes_pairs() const { return channels_.paired && SizeOf(output_type_.dtype) == 1; }

  // What the sums start from.
  const void* initial() const { return constants_.data(); }
  void SubtractFromInitial(int64_t position, int64_t amount);

  // `pixel` is where channel 0 of the first row goes, and `stride` counts elements.
  void Finish(const Sums& sums, std::byte* pixel, int64_t stride) const;

 private:
  void PrepareBytes(const Layer& layer);
  void PrepareWords(const Layer& layer);
  kernels::WideSums WideSumsOf(const Sums& sums) const;
  void FinishBytes(const Sums& sums, uint8_t* output, int64_t stride) const;
  void FinishInt16(const Sums& sums, int16_t* output, int64_t stride) const;

  const kernels::KernelSet& kernels_;
  const TensorType& output_type_;
  int64_t layer_channels_;
  Channels channels_;
  ops::OutputStage stage_;
  bool gives_sums_;
  kernels::StoredRange range_{};
  kernels::RescaleForm form_ = kernels::RescaleForm::kRectified;
  // Three rows of 32-bit values: the initial sums, the mantissas and the exponents.
  AlignedBuffer constants_;
  // For int16 results. Without a form they take a plain loop, and `wide_bias_`.
  std::optional<kernels::WordForm> word_form_;
  // The offsets, and then the factors of WordForm::kDouble.
  std::vector<double> doubles_;
  std::vector<int64_t> wide_bias_;
};

}  // namespace octavo
