// Convolutions and fully connected layers as products of windows and panels of weights.

#include <algorithm>
#include <optional>
#include <utility>

#include "base/arithmetic.h"
#include "runtime/layers/byte_panel.h"
#include "runtime/layers/finisher.h"
#include "runtime/layers/layer_step.h"
#include "runtime/layers/panel.h"
#include "runtime/layers/stager.h"

namespace octavo {
namespace {

// Rows whose sums wait in the first-level cache for the last stage. A multiple of four, and of
// every set's tile.
constexpr int64_t kStripRows = 96;
constexpr int64_t kBandBytes = 96 << 10;
constexpr int64_t kShuffledBytes = 8 << 10;
// So many steps of int16 times 9-bit weights cannot overflow 32 bits.
constexpr int64_t kStepsPerPart = 128;

DepthRuns FindRuns(const Layer& layer, const Stager& stager) {
  // One row of the window is one run, if its cells are neighbours.
  const bool whole_rows = layer.groups == 1 && layer.columns.dilation == 1;
  DepthRuns runs{layer.group_inputs() * (whole_rows ? layer.columns.taps : 1)};
  for (int64_t y = 0; y < layer.rows.taps; ++y) {
    for (int64_t x = 0; x < (whole_rows ? 1 : layer.columns.taps); ++x) {
      runs.offsets.push_back(y * layer.rows.dilation * stager.row_bytes() +
                             x * layer.columns.dilation * stager.pixel_bytes());
    }
  }
  return runs;
}

OperandForm ChooseForm(const kernels::KernelSet& kernels, const Layer& layer) {
  using kernels::ByteProducts;
  if (layer.is_float()) return OperandForm::kFloats;
  const ByteProducts bytes = kernels.product.byte_products;
  if (layer.is_int16() || bytes == ByteProducts::kNone) return OperandForm::kWords;
  if (bytes == ByteProducts::kSigned) return OperandForm::kSignedBytes;
  if (bytes == ByteProducts::kUnsigned) return OperandForm::kUnsignedBytes;

  // Bytes win unless too many steps have to be repeated. One panel tells.
  const Stager stager(kernels, layer, OperandForm::kUnsignedBytes, layer.columns.output);
  const DepthRuns runs = FindRuns(layer, stager);
  const int64_t count =
      std::min(layer.group_outputs(), kernels.product.panel_vectors * kernels.lanes);
  BytePanel sample(kernels, layer, runs);
  sample.Arrange(0, count);
  const auto word_steps = static_cast<double>(runs.offsets.size() * CeilDiv(runs.length, 2));
  return sample.cost() < word_steps ? OperandForm::kUnsignedBytes : OperandForm::kWords;
}

class DirectStep : public LayerStep {
 public:
  DirectStep(const Lowering& lowering, const Layer& layer, OperandForm form)
      : LayerStep(lowering, layer),
        form_(form),
        stager_(kernels_, layer, form, columns_),
        panel_width_(kernels_.product.panel_vectors * kernels_.lanes) {
    const DepthRuns runs = FindRuns(layer, stager_);
    BytePanel bytes(kernels_, layer, runs);
    panels_.reserve(layer.groups * CeilDiv(layer.group_outputs(), panel_width_));
    for (int64_t group = 0; group < layer.groups; ++group) {
      for (int64_t done = 0; done < layer.group_outputs(); done += panel_width_) {
        AddPanel(lowering, layer, runs, bytes, group, done);
      }
    }
    // The last step of a run may reach past it, and must then stay within our own memory.
    in_place_ = stager_.changes_nothing() && runs.length % StepDepth() == 0 && shuffled_bytes_ == 0;
    PlanBands(lowering, layer);
    if (layer.pixels() == 1 && layer.groups == 1 && OperandBytes(form) == 1 && shares() == 1 &&
        output_channels_ > panel_width_) {
      const int64_t width = RoundUp(output_channels_, 4 * kernels_.lanes);
      row_finisher_.emplace(lowering, layer, Finisher::Channels{0, output_channels_, width});
      sums_bytes_ = RoundUp(width * sizeof(int32_t), kCacheLine);
    }
    scratch_bytes =
        sums_bytes_ + shuffled_bytes_ + (in_place_ ? 0 : stager_.BandBytes(band_rows()));
    kernel = form == OperandForm::kFloats  ? "float product"
             : form == OperandForm::kWords ? "word product"
             : shuffled_bytes_ > 0         ? "shuffled byte product"
                                           : "byte product";
  }

 private:
  struct Panel {
    PackedPanel packed;
    Finisher finisher;
    int64_t vectors = 0;
    // Where its group's channels start within a pixel.
    int64_t group_offset = 0;
    int64_t steps_per_part = 0;
    // Where each row of the shuffle's output starts.
    std::vector<uint32_t> shuffled_rows;
  };

  int64_t StepDepth() const {
    return OperandBytes(form_) == 1 ? kernels_.product.byte_depth : 4 / OperandBytes(form_);
  }

  void AddPanel(const Lowering& lowering, const Layer& layer, const DepthRuns& runs,
                BytePanel& bytes, int64_t group, int64_t done) {
    const int64_t first = group * layer.group_outputs() + done;
    const int64_t count = std::min(panel_width_, layer.group_outputs() - done);
    const int64_t width = RoundUp(count, kernels_.lanes);
    Panel panel{.finisher = Finisher(lowering, layer, {first, count, width}),
                .vectors = width / kernels_.lanes,
                .group_offset = group * layer.group_inputs() * OperandBytes(form_)};
    if (form_ == OperandForm::kFloats) {
      panel.packed =
          PackFloats(lowering, ReadPanel<float>(layer, first, count, width, runs.length, 1),
                     runs.StepOffsets(1, sizeof(float)));
    } else if (form_ == OperandForm::kWords) {
      panel.packed =
          PackWords(lowering, ReadPanel<int16_t>(layer, first, count, width, runs.length, 2),
                    runs.StepOffsets(2, sizeof(int16_t)));
    } else {
      bytes.Arrange(first, count);
      for (int64_t c = 0; c < count; ++c) {
        panel.finisher.SubtractFromInitial(c, int64_t{stager_.zero()} * bytes.WeightSum(c));
      }
      panel.packed = bytes.Pack(lowering);
    }

    const auto steps = static_cast<int64_t>(panel.packed.steps.size());
    panel.steps_per_part = steps;
    for (int64_t c = first; c < first + count && layer.is_int16(); ++c) {
      if (layer.LargestSum(c) > INT32_MAX) panel.steps_per_part = kStepsPerPart;
    }
    parts_ = std::max(parts_, CeilDiv(steps, panel.steps_per_part));
    if (const auto stride = static_cast<int64_t>(panel.packed.order.size()); stride > 0) {
      const int64_t tile = kernels_.product.tile_rows;
      const int64_t rows = std::clamp(kShuffledBytes / stride / tile * tile, tile, kStripRows);
      panel.shuffled_rows = EvenOffsets(rows, stride);
      shuffled_bytes_ = std::max(shuffled_bytes_, rows * stride);
    }
    panels_.push_back(std::move(panel));
  }

  void PlanBands(const Lowering& lowering, const Layer& layer) {
    const int64_t fitting = kBandBytes / (layer.rows.stride * stager_.row_bytes());
    const int64_t tile = kernels_.product.tile_rows;
    const int64_t row_multiple = columns_ == 1 ? tile : 1;
    // Threads share whichever is larger: the weights or the pixels.
    const bool by_channels = layer.pixels() < output_channels_;
    SplitIntoBands(
        {.most_rows = std::min(std::max<int64_t>(fitting, 2 * row_multiple),
                               columns_ == 1 ? kStripRows : CeilDiv(2 * kStripRows, columns_)),
         .row_multiple = row_multiple,
         .most_shares = by_channels ? static_cast<int64_t>(panels_.size()) : 1,
         .cycles = static_cast<double>(layer.pixels() * output_channels_) *
                   (static_cast<double>(layer.depth()) / (is_float_ ? 15 : 25) + 0.5)});

    windows_ = lowering.Allocate(band_rows() * columns_ * sizeof(uint32_t));
    uint32_t* window = windows_.as<uint32_t>();
    for (int64_t y = 0; y < band_rows(); ++y) {
      for (int64_t x = 0; x < columns_; ++x) {
        *window++ = y * layer.rows.stride * stager_.row_bytes() +
                    x * layer.columns.stride * stager_.pixel_bytes();
      }
    }
    sums_bytes_ = parts_ * kStripRows * panel_width_ * sizeof(int32_t);
  }

  void RunBand(const Band& band) const override {
    std::byte* staged = band.scratch + sums_bytes_ + shuffled_bytes_;
    if (!in_place_) stager_.Stage(band.input, band.image, band.first_row, band.rows, staged);
    const std::byte* image =
        in_place_ ? stager_.InPlace(band.input, band.image, band.first_row) : staged;

    if (row_finisher_) return RunRow(*row_finisher_, band, image);
    const int64_t pixels = band.rows * columns_;
    for (const Panel& panel : ShareOf(band, panels_)) {
      for (int64_t pixel = 0; pixel < pixels; pixel += kStripRows) {
        RunStrip(panel, band, image, pixel, std::min(kStripRows, pixels - pixel));
      }
    }
  }

  kernels::Product ProductOf(const Panel& panel, const std::byte* image, int64_t pixel,
                             int64_t rows, void* sums) const {
    const int64_t width = panel.finisher.channels().width;
    return {.activations = image + panel.group_offset,
            .rows = windows_.as<uint32_t>() + pixel,
            .row_count = rows,
            .steps = panel.packed.steps.data(),
            .step_count = std::ssize(panel.packed.steps),
            .weights = panel.packed.weights.data(),
            .initial = panel.finisher.initial(),
            .vectors = panel.vectors,
            .sums = sums,
            .sum_stride = width,
            .lowest = real_bounds_.lowest,
            .highest = real_bounds_.highest};
  }

  // With one row, setting up the last stage for each panel would take as long as the product.
  void RunRow(const Finisher& finisher, const Band& band, const std::byte* image) const {
    auto* sums = reinterpret_cast<int32_t*>(band.scratch);
    for (const Panel& panel : panels_) {
      MultiplyBytes(panel, ProductOf(panel, image, 0, 1, sums), band.scratch + sums_bytes_);
      sums += panel_width_;
    }
    finisher.Finish({band.scratch, 1}, band.output, 0);
  }

  void RunStrip(const Panel& panel, const Band& band, const std::byte* image, int64_t pixel,
                int64_t rows) const {
    const Finisher::Channels& channels = panel.finisher.channels();
    kernels::Product product = ProductOf(panel, image, pixel, rows, band.scratch);
    if (pixel == 0) PrefetchNextPanel(panel.packed.weights, product);
    Sums sums{.data = band.scratch, .rows = rows, .stride = channels.width};
    if (is_float_ && channels.count == channels.width) {
      product.sums = reinterpret_cast<float*>(OutputAt(band, pixel)) + channels.first;
      product.sum_stride = output_channels_;
      return kernels_.product.floats(product);
    }
    if (is_float_) {
      kernels_.product.floats(product);
    } else if (form_ == OperandForm::kWords) {
      MultiplyInParts(panel, product, sums);
    } else {
      MultiplyBytes(panel, product, band.scratch + sums_bytes_);
    }
    panel.finisher.Finish(sums, OutputAt(band, pixel), output_channels_);
  }

  void MultiplyInParts(const Panel& panel, kernels::Product part, Sums& sums) const {
    sums.part_stride = kStripRows * part.sum_stride;
    int64_t left = part.step_count;
    for (; left > panel.steps_per_part; left -= panel.steps_per_part, ++sums.parts) {
      part.step_count = panel.steps_per_part;
      kernels_.product.words(part);
      part.steps += part.step_count;
      part.weights += part.step_count * part.sum_stride * 2 * sizeof(int16_t);
      part.sums = static_cast<int32_t*>(part.sums) + sums.part_stride;
    }
    part.step_count = left;
    kernels_.product.words(part);
  }

  void MultiplyBytes(const Panel& panel, const kernels::Product& whole, std::byte* shuffled) const {
    if (panel.shuffled_rows.empty()) return kernels_.product.bytes(whole);
    const auto most = static_cast<int64_t>(panel.shuffled_rows.size());
    kernels::Product part = whole;
    part.activations = shuffled;
    part.rows = panel.shuffled_rows.data();
    for (int64_t row = 0; row < whole.row_count; row += most) {
      part.row_count = std::min(most, whole.row_count - row);
      part.sums = static_cast<int32_t*>(whole.sums) + row * whole.sum_stride;
      kernels_.pairs.shuffle({.activations = whole.activations,
                              .rows = whole.rows + row,
                              .row_count = part.row_count,
                              .blocks = panel.packed.blocks.data(),
                              .block_count = static_cast<int64_t>(panel.packed.blocks.size()),
                              .order = panel.packed.order.data(),
                              .output = shuffled});
      kernels_.product.bytes(part);
      part.prefetch += most / kernels_.product.tile_rows * part.step_count * part.prefetch_stride;
    }
  }

  const OperandForm form_;
  const Stager stager_;
  const int64_t panel_width_;
  std::vector<Panel> panels_;
  std::optional<Finisher> row_finisher_;
  // Where each pixel's window starts in a staged band.
  AlignedBuffer windows_;
  bool in_place_ = false;
  int64_t parts_ = 1;
  // Scratch memory holds the sums, then the shuffled rows, then the band.
  int64_t sums_bytes_ = 0;
  int64_t shuffled_bytes_ = 0;
};

}  // namespace

std::unique_ptr<LayerStep> MakeDirectStep(const Lowering& lowering, const Layer& layer) {
  return std::make_unique<DirectStep>(lowering, layer, ChooseForm(lowering.kernels(), layer));
}

}  // namespace octavo
