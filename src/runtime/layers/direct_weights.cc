#include "runtime/layers/direct_weights.h"

#include <algorithm>
#include <bit>
#include <optional>
#include <utility>

#include "base/arithmetic.h"
#include "runtime/layers/byte_panel.h"

namespace octavo {
namespace {

constexpr int64_t kShuffledBytes = 8 << 10;
// So many steps of int16 times 9-bit weights cannot overflow 32 bits.
constexpr int64_t kStepsPerPart = 128;

int RowShift(const Layer& layer, OperandForm form) {
  const int64_t bytes = Reach(layer.columns, 1) * layer.input_channels * OperandBytes(form);
  return static_cast<int>(std::bit_width(static_cast<uint64_t>(bytes - 1)));
}

DepthRuns FindRuns(const Layer& layer, OperandForm form) {
  // One row of the window is one run, if its cells are neighbours.
  const bool whole_rows = layer.groups == 1 && layer.columns.dilation == 1;
  const int64_t column_step = layer.columns.dilation * layer.input_channels * OperandBytes(form);
  DepthRuns runs{layer.group_inputs() * (whole_rows ? layer.columns.taps : 1)};
  for (int64_t y = 0; y < layer.rows.taps; ++y) {
    for (int64_t x = 0; x < (whole_rows ? 1 : layer.columns.taps); ++x) {
      runs.offsets.push_back((y << RowShift(layer, form)) + x * column_step);
    }
  }
  return runs;
}

OperandForm WidestForm(const kernels::KernelSet& kernels, const Layer& layer) {
  using kernels::ByteProducts;
  if (layer.is_float()) return OperandForm::kFloats;
  const ByteProducts bytes = kernels.product.byte_products;
  if (layer.is_int16() || bytes == ByteProducts::kNone) return OperandForm::kWords;
  return bytes == ByteProducts::kSigned ? OperandForm::kSignedBytes : OperandForm::kUnsignedBytes;
}

}  // namespace

const DirectWeights& DirectWeights::Of(const Packer& packer, const Layer& layer) {
  const DirectWeights& weights =
      packer.Shared(Packing::kDirect, {layer.weights}, layer.Parameters(),
                    [&] { return DirectWeights(packer, layer); });
  weights.Supersede(layer);
  return weights;
}

DirectWeights::DirectWeights(const Packer& packer, const Layer& source)
    : form(WidestForm(packer.kernels(), source)) {
  Value borrowed = *source.weights;
  borrowed.data = borrowed.data.value().Borrow();
  Layer layer = source;
  layer.weights = &borrowed;

  const kernels::KernelSet& kernels = packer.kernels();
  const int64_t panel_width = kernels.product.panel_vectors * kernels.lanes;
  DepthRuns runs = FindRuns(layer, form);
  std::optional<BytePanel> bytes;
  if (OperandBytes(form) == 1) {
    bytes.emplace(kernels, layer, runs);
    bytes->Arrange(0, std::min(layer.group_outputs(), panel_width));
    // Pairs that saturate make steps repeat. If too many do, words win. One panel tells.
    const auto word_steps = static_cast<double>(runs.offsets.size() * CeilDiv(runs.length, 2));
    if (kernels.product.byte_products == kernels::ByteProducts::kUnsignedPairs &&
        bytes->cost() >= word_steps) {
      bytes.reset();
      form = OperandForm::kWords;
      runs = FindRuns(layer, form);
    }
  }
  row_shift = RowShift(layer, form);
  const int64_t step_depth = bytes ? kernels.product.byte_depth : 4 / OperandBytes(form);
  overreaches = runs.length % step_depth != 0;
  const std::vector<uint32_t> steps =
      bytes ? std::vector<uint32_t>() : runs.StepOffsets(step_depth, OperandBytes(form));

  panels.reserve(layer.groups * CeilDiv(layer.group_outputs(), panel_width));
  for (int64_t first = 0; first < layer.output_channels; first += panels.back().count) {
    const int64_t group = first / layer.group_outputs();
    const int64_t count = std::min(panel_width, (group + 1) * layer.group_outputs() - first);
    const int64_t width = RoundUp(count, kernels.lanes);
    PackedPanel packed;
    if (bytes) {
      if (first > 0) bytes->Arrange(first, count);
      for (int64_t c = 0; c < count; ++c) sums.push_back(bytes->WeightSum(c));
      packed = bytes->Pack(packer);
    } else if (form == OperandForm::kWords) {
      packed =
          PackWords(packer, ReadPanel<int16_t>(layer, first, count, width, runs.length, 2), steps);
    } else {
      packed =
          PackFloats(packer, ReadPanel<float>(layer, first, count, width, runs.length, 1), steps);
    }
    AddPanel(packer, layer,
             {.first = first,
              .count = count,
              .width = width,
              .vectors = width / kernels.lanes,
              .group_offset = group * layer.group_inputs() * OperandBytes(form)},
             std::move(packed));
  }
}

void DirectWeights::AddPanel(const Packer& packer, const Layer& layer, Panel panel,
                             PackedPanel packed) {
  panel.weights = std::move(packed.weights);
  const int64_t steps = std::ssize(packed.steps);
  panel.step_count = steps;
  panel.steps_per_part = steps;
  for (int64_t c = 0; c < panel.count && layer.is_int16() && layer.largest_sum > INT32_MAX; ++c) {
    if (layer.LargestSum(panel.first + c) > INT32_MAX) panel.steps_per_part = kStepsPerPart;
  }
  parts = std::max(parts, CeilDiv(steps, panel.steps_per_part));

  // Most panels have the same taps as the one before, and reading one list keeps it in the cache.
  const std::vector<uint32_t>& own = packed.order.empty() ? packed.steps : packed.blocks;
  const int64_t last = panels.empty() ? 0 : panels.back().taps_at;
  const bool repeats = std::equal(taps.begin() + last, taps.end(), own.begin(), own.end());
  panel.taps_at = repeats ? last : std::ssize(taps);
  panel.tap_count = std::ssize(own);
  if (!repeats) taps.insert(taps.end(), own.begin(), own.end());

  if (const int64_t stride = std::ssize(packed.order); stride > 0) {
    const int64_t tile = packer.kernels().product.tile_rows;
    const int64_t rows = std::clamp(kShuffledBytes / stride / tile * tile, tile, kStripRows);
    panel.order = std::move(packed.order);
    panel.shuffled_steps = std::move(packed.steps);
    panel.shuffled_rows = EvenOffsets(rows, stride);
    shuffled_bytes = std::max(shuffled_bytes, rows * stride);
  }
  panels.push_back(std::move(panel));
}

void DirectWeights::Supersede(const Layer& layer) const {
  if (layer.weights->type.dtype != DataType::kFloat32) return;
  struct Part {
    AlignedBuffer weights;
    int64_t count;
    int64_t width;
  };
  std::vector<Part> all;
  all.reserve(panels.size());
  for (const Panel& panel : panels) all.push_back({panel.weights, panel.count, panel.width});
  layer.weights->data.value().Revoke([all = std::move(all), depth = layer.depth(),
                                      channel_stride = layer.weight_channel_stride,
                                      stride = layer.weight_stride](std::byte* bytes) {
    // As integers, so that every NaN keeps its bits.
    auto* channel = reinterpret_cast<uint32_t*>(bytes);
    for (const Part& part : all) {
      for (int64_t c = 0; c < part.count; ++c, channel += channel_stride) {
        const uint32_t* column = part.weights.as<uint32_t>() + c;
        for (int64_t slot = 0; slot < depth; ++slot)
          channel[slot * stride] = column[slot * part.width];
      }
    }
  });
}

std::vector<uint32_t> DirectWeights::PlaceTaps(int64_t row_step) const {
  std::vector<uint32_t> placed(taps.size());
  std::ranges::transform(taps, placed.begin(),
                         [&, step = static_cast<uint32_t>(row_step)](uint32_t tap) {
                           return (tap >> row_shift) * step + (tap & ((1U << row_shift) - 1));
                         });
  return placed;
}

}  // namespace octavo
