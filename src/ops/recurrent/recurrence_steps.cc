// The walk through time, which the reference and the kernels share.

#include <algorithm>
#include <bit>
#include <cmath>

#include "base/arithmetic.h"
#include "base/error.h"
#include "base/interruption.h"
#include "ops/recurrent/recurrence.h"

namespace octavo::ops::recurrence {
namespace {

// The largest size among the values, or NaN if one of them is. Sizes order as their bits do.
float LargestSize(const float* values, int64_t count) {
  int32_t largest = 0;
  for (int64_t i = 0; i < count; ++i)
    largest = std::max(largest, std::bit_cast<int32_t>(values[i]) & INT32_MAX);
  return std::bit_cast<float>(largest);
}

// Returns the scale.
float RoundRow(const float* __restrict values, int64_t count, int32_t largest_code,
               int16_t* __restrict codes) {
  // Adding it leaves the nearest whole number in the lowest bits.
  constexpr float kRounder = 0x1.8p23F;
  const float size = LargestSize(values, count);
  if (!std::isfinite(size)) return NAN;
  const float factor = static_cast<float>(largest_code) / std::max(size, 0x1p-100F);
  for (int64_t i = 0; i < count; ++i)
    codes[i] = static_cast<int16_t>(std::bit_cast<int32_t>(values[i] * factor + kRounder));
  return 1 / factor;
}

// One of the matrices with its bias, for up to so many rows of operands.
class GateProduct {
 public:
  GateProduct(const Call& call, const Arithmetic& arithmetic, size_t index, const Matrix& matrix,
              int64_t count)
      : arithmetic_(arithmetic),
        index_(index),
        rows_(matrix.rows),
        depth_(call.Input(matrix.weights).shape()[1]),
        stride_(RoundUp(rows_, Arithmetic::kSumPadding)),
        sums_(call.Scratch<float>(count * stride_)),
        bias_(call.Scratch<float>(rows_)) {
    const Slot bias = matrix.weights == kInputWeights ? kInputBias : kRecurrentBias;
    if (call.Has(bias))
      std::ranges::copy(call.Input(bias).values<float>().subspan(matrix.first, rows_),
                        bias_.data());
    const Operand& weights = call.Input(matrix.weights);
    if (weights.dtype() == DataType::kFloat32 || rows_ == 0) return;
    largest_code_ = arithmetic.LargestOperand(index);
    scales_ = call.Scratch<float>(rows_);
    for (int64_t row = 0; row < rows_; ++row)
      scales_[row] = weights.quantization().scale(matrix.first + row);
    codes_ = call.Scratch<int16_t>(count * RoundUp(depth_, Arithmetic::kOperandPadding));
    totals_ = call.Scratch<int32_t>(count * stride_);
    steps_ = call.Scratch<float>(count);
  }

  void Multiply(const float* operands, int64_t count) const {
    if (largest_code_ > 0) return MultiplyIntegers(operands, count);
    arithmetic_.Multiply(index_, operands, count, sums_.data());
    for (int64_t item = 0; item < count; ++item) {
      float* __restrict sums = Row(item);
      for (int64_t i = 0; i < rows_; ++i) sums[i] += bias_[i];
    }
  }

  float* Row(int64_t item) const { return sums_.data() + item * stride_; }

 private:
  void MultiplyIntegers(const float* operands, int64_t count) const {
    const int64_t padded = RoundUp(depth_, Arithmetic::kOperandPadding);
    for (int64_t item = 0; item < count; ++item)
      steps_[item] =
          RoundRow(operands + item * depth_, depth_, largest_code_, &codes_[item * padded]);
    arithmetic_.Multiply(index_, codes_.data(), count, totals_.data());
    for (int64_t item = 0; item < count; ++item) {
      float* __restrict sums = Row(item);
      const int32_t* totals = &totals_[item * stride_];
      const float step = steps_[item];
      for (int64_t i = 0; i < rows_; ++i)
        sums[i] = static_cast<float>(totals[i]) * (step * scales_[i]) + bias_[i];
    }
  }

  const Arithmetic& arithmetic_;
  const size_t index_;
  const int64_t rows_;
  const int64_t depth_;
  const int64_t stride_;
  std::span<float> sums_;
  std::span<float> bias_;
  // The rest is for integer weights.
  int32_t largest_code_ = 0;
  std::span<float> scales_;
  std::span<int16_t> codes_;
  std::span<int32_t> totals_;
  std::span<float> steps_;
};

void AddTo(float* __restrict sums, const float* __restrict terms, int64_t count) {
  for (int64_t i = 0; i < count; ++i) sums[i] += terms[i];
}

void AddProductsTo(float* __restrict sums, const float* a, const float* b, int64_t count) {
  for (int64_t i = 0; i < count; ++i) sums[i] += a[i] * b[i];
}

void Limit(float* values, int64_t count, float limit) {
  for (int64_t i = 0; i < count && limit > 0; ++i) values[i] = std::clamp(values[i], -limit, limit);
}

class Walk {
 public:
  Walk(const Recurrence& layer, const Call& call, const Arithmetic& arithmetic)
      : layer_(layer),
        call_(call),
        arithmetic_(arithmetic),
        batch_(call.Output(1).shape()[0]),
        cells_(call.Output(1).shape()[1]),
        times_(call.Output().shape()[layer.batch_first ? 1 : 0]),
        matrices_(MatricesOf(layer, cells_)),
        from_input_(call, arithmetic, 0, matrices_[0], times_ * batch_),
        from_hidden_(call, arithmetic, 1, matrices_[1], batch_),
        from_reset_(call, arithmetic, 2, matrices_[2], batch_),
        hidden_(call.Output(1).values<float>().data()),
        spare_(call.Scratch<float>(batch_ * cells_).data()) {
    for (size_t state = 1; state < layer.results(); ++state) {
      const std::span<float> values = call.Output(state).values<float>();
      const size_t first = kFirstHidden + state - 1;
      std::ranges::fill(values, 0.0F);
      if (call.Has(first)) std::ranges::copy(call.Input(first).values<float>(), values.begin());
    }
    if (call.Has(kLengths)) lengths_ = call.Input(kLengths).values<int32_t>();
    for (const int32_t length : lengths_) {
      if (length < 0 || length > times_)
        Fail("a sequence has length {}, but the input has {} steps", length, times_);
    }
  }

  void Run() const {
    from_input_.Multiply(call_.Input(kSequence).values<float>().data(), times_ * batch_);
    for (int64_t step = 0; step < times_; ++step) {
      Interruption::Check();
      const int64_t time = layer_.backwards ? times_ - 1 - step : step;
      from_hidden_.Multiply(hidden_, batch_);
      if (layer_.cell == Recurrence::Cell::kGru) OpenGruGates(time);
      for (int64_t item = 0; item < batch_; ++item) {
        float* result = call_.Output().values<float>().data() + RowOf(time, item) * cells_;
        if (lengths_.empty() || time < lengths_[item]) {
          Advance(from_input_.Row(RowOf(time, item)), item);
          std::copy_n(hidden_ + item * cells_, cells_, result);
        } else {
          std::fill_n(result, cells_, 0.0F);
        }
      }
    }
  }

 private:
  int64_t RowOf(int64_t time, int64_t item) const {
    return layer_.batch_first ? item * times_ + time : time * batch_ + item;
  }

  void Activate(size_t curve, float* sums, int64_t gates = 1) const {
    Limit(sums, gates * cells_, layer_.sum_limit);
    arithmetic_.Apply(layer_.curves[curve], {sums, static_cast<size_t>(gates * cells_)});
  }

  void OpenGruGates(int64_t time) const {
    for (int64_t item = 0; item < batch_; ++item) {
      float* gates = from_input_.Row(RowOf(time, item));
      AddTo(gates, from_hidden_.Row(item), 2 * cells_);
      Activate(0, gates, 2);
      if (layer_.resets_product) continue;
      for (int64_t i = 0; i < cells_; ++i)
        spare_[item * cells_ + i] = gates[cells_ + i] * hidden_[item * cells_ + i];
    }
    if (!layer_.resets_product) from_reset_.Multiply(spare_, batch_);
  }

  void Advance(float* __restrict gates, int64_t item) const {
    const int64_t cells = cells_;
    float* __restrict hidden = hidden_ + item * cells;
    if (layer_.cell == Recurrence::Cell::kLstm) return AdvanceLstm(gates, hidden, item);
    if (layer_.cell == Recurrence::Cell::kPlain) {
      AddTo(gates, from_hidden_.Row(item), cells);
      Activate(0, gates);
      std::copy_n(gates, cells, hidden);
      return;
    }
    float* candidate = gates + 2 * cells;
    if (layer_.resets_product) {
      AddProductsTo(candidate, gates + cells, from_hidden_.Row(item) + 2 * cells, cells);
    } else {
      AddTo(candidate, from_reset_.Row(item), cells);
    }
    Activate(1, candidate);
    for (int64_t i = 0; i < cells; ++i)
      hidden[i] = (1 - gates[i]) * candidate[i] + gates[i] * hidden[i];
  }

  void AdvanceLstm(float* __restrict take, float* __restrict hidden, int64_t item) const {
    const int64_t cells = cells_;
    float* __restrict cell = call_.Output(2).values<float>().data() + item * cells;
    float* show = take + cells;
    float* keep = show + cells;
    float* candidate = keep + cells;
    const float* peepholes =
        call_.Has(kPeepholes) ? call_.Input(kPeepholes).values<float>().data() : nullptr;
    AddTo(take, from_hidden_.Row(item), 4 * cells);
    if (peepholes == nullptr) {
      Activate(0, take, 3);
    } else {
      AddProductsTo(take, peepholes, cell, cells);
      AddProductsTo(keep, peepholes + 2 * cells, cell, cells);
      for (float* gate : {take, keep}) Activate(0, gate);
    }
    Activate(1, candidate);
    for (int64_t i = 0; i < cells && layer_.couples_gates; ++i) keep[i] = 1 - take[i];
    for (int64_t i = 0; i < cells; ++i) cell[i] = keep[i] * cell[i] + take[i] * candidate[i];
    Limit(cell, cells, layer_.cell_limit);
    if (peepholes != nullptr) {
      AddProductsTo(show, peepholes + cells, cell, cells);
      Activate(0, show);
    }
    std::copy_n(cell, cells, candidate);
    arithmetic_.Apply(layer_.curves[2], {candidate, static_cast<size_t>(cells)});
    for (int64_t i = 0; i < cells; ++i) hidden[i] = show[i] * candidate[i];
  }

  const Recurrence& layer_;
  const Call& call_;
  const Arithmetic& arithmetic_;
  const int64_t batch_;
  const int64_t cells_;
  const int64_t times_;
  const std::array<Matrix, 3> matrices_;
  const GateProduct from_input_;
  const GateProduct from_hidden_;
  const GateProduct from_reset_;
  float* const hidden_;
  float* const spare_;
  std::span<const int32_t> lengths_;
};

}  // namespace

void Run(const Recurrence& layer, const Call& call, const Arithmetic& arithmetic) {
  Walk(layer, call, arithmetic).Run();
}

}  // namespace octavo::ops::recurrence
