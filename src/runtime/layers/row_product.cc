#include "runtime/layers/row_product.h"

#include <algorithm>
#include <cmath>

#include "base/arithmetic.h"

namespace octavo {
namespace {

// The operands of one call, whose offsets must fit 32 bits.
int64_t RowsAtOnce(int64_t operand_bytes) {
  return std::clamp<int64_t>(INT32_MAX / operand_bytes, 1, 48);
}

}  // namespace

RowProduct::RowProduct(const Packer& packer, int64_t sums, int64_t operand_bytes,
                       void (*multiply)(const kernels::Product&))
    : multiply_(multiply),
      lanes_(packer.kernels().lanes),
      width_(packer.kernels().product.panel_vectors * lanes_),
      sums_(sums),
      operand_bytes_(operand_bytes),
      rows_(EvenOffsets(RowsAtOnce(operand_bytes), operand_bytes)),
      zeros_(width_) {}

template <class Packed, class Weight>
PanelWeights<Packed> RowProduct::NextPanel(std::span<const Weight> weights, int64_t depth) const {
  const int64_t first = std::ssize(panels_) * width_;
  const int64_t count = std::min(width_, sums_ - first);
  PanelWeights<Packed> panel{RoundUp(count, lanes_)};
  panel.values.resize(panel.width * operand_bytes_ / sizeof(Packed));
  for (int64_t sum = 0; sum < count; ++sum) {
    for (int64_t slot = 0; slot < depth; ++slot)
      panel.slot(slot)[sum] = weights[(first + sum) * depth + slot];
  }
  return panel;
}

RowProduct::RowProduct(const Packer& packer, std::span<const float> weights, int64_t depth)
    : RowProduct(packer, std::ssize(weights) / depth, 4 * depth, packer.float_product()) {
  while (std::ssize(panels_) * width_ < sums_)
    panels_.push_back(PackFloats(packer, NextPanel<float>(weights, depth), EvenOffsets(depth, 4)));
}

RowProduct::RowProduct(const Packer& packer, std::span<const int8_t> weights, int64_t depth)
    : RowProduct(packer, std::ssize(weights) / depth, 2 * RoundUp(depth, 2),
                 packer.kernels().product.words) {
  const std::vector<uint32_t> steps = EvenOffsets(CeilDiv(depth, 2), 4);
  while (std::ssize(panels_) * width_ < sums_)
    panels_.push_back(PackWords(packer, NextPanel<int16_t>(weights, depth), steps));
}

void RowProduct::Multiply(const void* operands, int64_t count, void* sums) const {
  const int64_t stride = RoundUp(sums_, kSumPadding);
  const int64_t whole_vectors = width_ / lanes_;
  for (int64_t row = 0; row < count; row += std::ssize(rows_)) {
    kernels::Product product{
        .activations = static_cast<const std::byte*>(operands) + row * operand_bytes_,
        .rows = rows_.data(),
        .row_count = std::min(count - row, std::ssize(rows_)),
        .initial = zeros_.data(),
        .vectors = whole_vectors,
        .sum_stride = stride,
        .lowest = -INFINITY,
        .highest = INFINITY};
    int64_t first = 0;
    for (const PackedPanel& panel : panels_) {
      product.steps = panel.steps.data();
      product.step_count = std::ssize(panel.steps);
      product.weights = panel.weights.data();
      product.sums = static_cast<int32_t*>(sums) + row * stride + first;
      if (sums_ - first < width_) product.vectors = CeilDiv(sums_ - first, lanes_);
      multiply_(product);
      first += width_;
    }
  }
}

}  // namespace octavo
