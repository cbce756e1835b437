// Convolutions in which each output channel reads one input channel.

#include <algorithm>
#include <numeric>

#include "base/arithmetic.h"
#include "runtime/layers/finisher.h"
#include "runtime/layers/layer_step.h"
#include "runtime/layers/stager.h"

namespace octavo {
namespace {

constexpr int64_t kFilterBandBytes = 64 << 10;
constexpr int64_t kStripPixels = 128;

// Channels that do not fill the vectors can go on into the next pixel's, where both the input and
// the output have that pixel next in memory. This is how many pixels then count as one.
int64_t PixelsPerColumn(const Layer& layer, int64_t width) {
  const int64_t pixels = width / std::gcd(width, layer.output_channels);
  const bool fits = layer.columns.stride == 1 && layer.columns.output % pixels == 0;
  return fits && layer.output_channels < 8 * width ? pixels : 1;
}

bool IsThreeByThree(const Layer& layer) { return layer.rows.taps == 3 && layer.columns.taps == 3; }

// Which of the layer's taps the kernel takes as its `tap`.
int64_t SourceTap(const Layer& layer, int64_t tap) {
  if (!IsThreeByThree(layer)) return tap;
  return kernels::kSlidingTaps[tap][0] * 3 + kernels::kSlidingTaps[tap][1];
}

class DepthwiseStep : public LayerStep {
 public:
  DepthwiseStep(const Lowering& lowering, const Layer& layer)
      : LayerStep(lowering, layer),
        form_(is_float_          ? OperandForm::kFloats
              : layer.is_int16() ? OperandForm::kWords
                                 : OperandForm::kSignedBytes),
        filter_(is_float_          ? kernels_.depthwise.floats
                : layer.is_int16() ? kernels_.depthwise.int16
                                   : kernels_.depthwise.int8),
        stager_(kernels_, layer, form_, columns_, layer.group_outputs()),
        width_(2 * kernels_.lanes),
        fold_(PixelsPerColumn(layer, width_)),
        row_step_(layer.rows.stride * stager_.row_bytes()),
        column_step_(fold_ * layer.columns.stride * stager_.pixel_bytes()),
        strip_rows_(std::max<int64_t>(kStripPixels / (columns_ / fold_), 1)) {
    for (int64_t tap = 0; tap < layer.taps(); ++tap) {
      const int64_t source = SourceTap(layer, tap);
      taps_.push_back(source / layer.columns.taps * layer.rows.dilation * stager_.row_bytes() +
                      source % layer.columns.taps * layer.columns.dilation * stager_.pixel_bytes());
    }
    if (IsThreeByThree(layer) && (column_step_ == taps_[2] || column_step_ == taps_[4])) {
      slide_ = column_step_ / taps_[2];
    }
    const int64_t channels = fold_ * output_channels_;
    for (int64_t first = 0; first < channels; first += width_) {
      AddFilter(lowering, layer, {first, std::min(width_, channels - first), width_, !is_float_});
    }

    const int64_t halo = Reach(layer.rows, 1) * stager_.row_bytes() - row_step_;
    SplitIntoBands({.most_rows = std::max({(kFilterBandBytes - halo) / row_step_,
                                           std::min(2 * halo, 8 * kFilterBandBytes) / row_step_}),
                    .cycles = static_cast<double>(multiply_adds) / 8});
    sums_bytes_ = RoundUp(strip_rows_ * columns_ / fold_, 4) * width_ * sizeof(int32_t);
    scratch_bytes = sums_bytes_ + stager_.BandBytes(band_rows());
    kernel = is_float_ ? "float depthwise" : "word depthwise";
  }

 private:
  struct Filter {
    Finisher finisher;
    AlignedBuffer weights;
  };

  void AddFilter(const Lowering& lowering, const Layer& layer, const Finisher::Channels& channels) {
    Filter filter{Finisher(lowering, layer, channels),
                  lowering.Allocate(RoundUp(layer.taps(), 2) * width_ * (is_float_ ? 4 : 2))};
    std::vector<float> floats(layer.taps());
    std::vector<int16_t> words(layer.taps());
    for (int64_t position = 0; position < width_; ++position) {
      const int64_t channel = filter.finisher.ChannelAt(position);
      if (channel < 0) continue;
      is_float_ ? layer.ReadWeights(channel, floats) : layer.ReadWeights(channel, words);
      for (int64_t tap = 0; tap < layer.taps(); ++tap) {
        const int64_t source = SourceTap(layer, tap);
        const int64_t half = tap + 1 == layer.taps() ? 1 : tap % 2;
        if (is_float_) {
          filter.weights.as<float>()[tap * width_ + position] = floats[source];
        } else {
          filter.weights.as<int16_t>()[(tap / 2 * width_ + position) * 2 + half] = words[source];
          filter.finisher.SubtractFromInitial(position, stager_.zero() * words[source]);
        }
      }
    }
    filters_.push_back(std::move(filter));
  }

  void RunBand(const Band& band) const override {
    std::byte* staged = band.scratch + sums_bytes_;
    stager_.Stage(band.input, band.image, band.first_row, band.rows, staged);
    for (int64_t row = 0; row < band.rows; row += strip_rows_) {
      for (const Filter& filter : filters_) {
        RunStrip(filter, staged + row * row_step_, std::min(strip_rows_, band.rows - row),
                 band.scratch, OutputAt(band, row * columns_));
      }
    }
  }

  void RunStrip(const Filter& filter, const std::byte* image, int64_t rows, std::byte* sums,
                std::byte* output) const {
    const Finisher::Channels& channels = filter.finisher.channels();
    const int64_t output_stride = fold_ * output_channels_;
    kernels::Depthwise task{.image = image + channels.first * OperandBytes(form_),
                            .rows = rows,
                            .columns = columns_ / fold_,
                            .row_step = row_step_,
                            .column_step = column_step_,
                            .taps = taps_.data(),
                            .tap_count = static_cast<int64_t>(taps_.size()),
                            .slide = slide_,
                            .weights = filter.weights.data(),
                            .initial = filter.finisher.initial(),
                            .sums = sums,
                            .sum_stride = width_,
                            .lowest = real_bounds_.lowest,
                            .highest = real_bounds_.highest};
    if (is_float_ && channels.count == width_) {
      task.sums = reinterpret_cast<float*>(output) + channels.first;
      task.sum_stride = output_stride;
      return filter_(task);
    }
    filter_(task);
    filter.finisher.Finish({sums, rows * task.columns, width_}, output, output_stride);
  }

  const OperandForm form_;
  void (*const filter_)(const kernels::Depthwise&);
  const Stager stager_;
  const int64_t width_;
  const int64_t fold_;
  const int64_t row_step_;
  const int64_t column_step_;
  const int64_t strip_rows_;
  std::vector<uint32_t> taps_;
  int64_t slide_ = 0;
  std::vector<Filter> filters_;
  // Scratch memory holds the sums, then the band.
  int64_t sums_bytes_ = 0;
};

}  // namespace

std::unique_ptr<LayerStep> MakeDepthwiseStep(const Lowering& lowering, const Layer& layer) {
  // So many products of int16 and 9-bit weights cannot overflow 32 bits.
  constexpr int64_t kMostInt16Taps = 256;
  // More outputs for each input fill the vectors of a plain product.
  constexpr int64_t kMostCopies = 7;
  if (layer.group_inputs() != 1 || layer.group_outputs() > kMostCopies) return nullptr;
  if (layer.is_int16() && layer.taps() > kMostInt16Taps) return nullptr;
  return std::make_unique<DepthwiseStep>(lowering, layer);
}

}  // namespace octavo
