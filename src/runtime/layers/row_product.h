#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "runtime/compile/packer.h"
#include "runtime/layers/panel.h"

namespace octavo {

// A packed matrix for layers that multiply by it again and again, on one thread.
class RowProduct {
 public:
  // Rows of sums are padded to a multiple of this, and int16 operands to an even length.
  static constexpr int64_t kSumPadding = 16;

  // Each `depth` weights give one sum.
  RowProduct(const Packer& packer, std::span<const float> weights, int64_t depth);
  RowProduct(const Packer& packer, std::span<const int8_t> weights, int64_t depth);

  // Floats give floats for float weights, and int16 operands int32 sums for the others.
  void Multiply(const void* operands, int64_t count, void* sums) const;

 private:
  RowProduct(const Packer& packer, int64_t sums, int64_t operand_bytes,
             void (*multiply)(const kernels::Product&));

  template <class Packed, class Weight>
  PanelWeights<Packed> NextPanel(std::span<const Weight> weights, int64_t depth) const;

  void (*multiply_)(const kernels::Product&);
  int64_t lanes_;
  int64_t width_;
  int64_t sums_;
  int64_t operand_bytes_;
  std::vector<uint32_t> rows_;
  std::vector<int32_t> zeros_;
  std::vector<PackedPanel> panels_;
};

}  // namespace octavo
