// Backpropagation through time, to the sequence and the first states.

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>
#include <vector>

#include "base/arithmetic.h"
#include "gradients/rules/rules.h"
#include "ops/recurrent/recurrence.h"

namespace octavo::gradients {
namespace {

using namespace ops::recurrence;
using Cell = ops::Recurrence::Cell;

// sums += left * right, for matrices whose rows lie so far apart.
class StridedProduct {
 public:
  StridedProduct(int64_t most_rows, int64_t depth, int64_t columns, int64_t left_stride,
                 int64_t sum_stride)
      : columns_(columns),
        left_rows_(SpacedOffsets(most_rows, left_stride)),
        steps_(SpacedOffsets(depth, 1)),
        right_rows_(SpacedOffsets(depth, columns)),
        sum_rows_(SpacedOffsets(most_rows, sum_stride)) {}

  void Add(const kernels::TrainingKernels& kernels, const float* left, int64_t rows,
           const float* right, float* sums) const {
    if (steps_.empty() || columns_ == 0) return;
    kernels.contract({left, left_rows_.data(), steps_.data(), right, right_rows_.data(), sums,
                      sum_rows_.data(), rows, std::ssize(steps_), columns_});
  }

 private:
  int64_t columns_;
  std::vector<uint32_t> left_rows_;
  std::vector<uint32_t> steps_;
  std::vector<uint32_t> right_rows_;
  std::vector<uint32_t> sum_rows_;
};

// The layer's three matrices, in both directions.
class Products : public Arithmetic {
 public:
  Products(const Frame& frame, const ops::Recurrence& layer,
           const kernels::TrainingKernels& kernels)
      : frame_(frame), kernels_(kernels), matrices_(MatricesOf(layer, frame.Output(1).shape()[1])) {
    const int64_t rows = frame.Output().shape()[0] * frame.Output().shape()[1];
    for (size_t index = 0; index < matrices_.size(); ++index) {
      const int64_t sums = matrices_[index].rows;
      forward_.emplace_back(rows, Depth(index), sums, Depth(index), Stride(index));
      backward_.emplace_back(rows, sums, Depth(index), Stride(index), Depth(index));
      turned_[index] = frame.Scratch<float>(sums * Depth(index)).data();
      AddTransposed(Weights(index), sums, Depth(index), turned_[index]);
    }
  }

  int64_t Stride(size_t matrix) const { return RoundUp(matrices_[matrix].rows, kSumPadding); }

  void Multiply(size_t matrix, const float* operands, int64_t count, float* sums) const override {
    std::fill_n(sums, count * Stride(matrix), 0.0F);
    forward_[matrix].Add(kernels_, operands, count, turned_[matrix], sums);
  }
  // No rule applies to integer weights.
  void Multiply(size_t /*matrix*/, const int16_t* /*operands*/, int64_t /*count*/,
                int32_t* /*sums*/) const override {}
  int32_t LargestOperand(size_t /*matrix*/) const override { return 0; }

  // The sums with their bias, in scratch memory.
  float* Sums(size_t matrix, const float* operands, int64_t count) const {
    float* sums = frame_.Scratch<float>(count * Stride(matrix)).data();
    Multiply(matrix, operands, count, sums);
    const float* bias = frame_.In(matrix == 0 ? kInputBias : kRecurrentBias);
    for (int64_t row = 0; row < count && bias != nullptr; ++row) {
      for (int64_t i = 0; i < matrices_[matrix].rows; ++i)
        sums[row * Stride(matrix) + i] += bias[matrices_[matrix].first + i];
    }
    return sums;
  }

  void PassBack(size_t matrix, const float* slopes, int64_t count, float* gradient) const {
    backward_[matrix].Add(kernels_, slopes, count, Weights(matrix), gradient);
  }

 private:
  int64_t Depth(size_t matrix) const { return frame_.Input(matrices_[matrix].weights).shape()[1]; }
  const float* Weights(size_t matrix) const {
    return frame_.In(matrices_[matrix].weights) + matrices_[matrix].first * Depth(matrix);
  }

  const Frame& frame_;
  const kernels::TrainingKernels& kernels_;
  std::array<Matrix, 3> matrices_;
  std::array<float*, 3> turned_{};
  std::vector<StridedProduct> forward_;
  std::vector<StridedProduct> backward_;
};

struct Point {
  float value;
  float slope;
};

Point OnCurve(const ops::GateCurve& curve, float x, float limit) {
  if (limit > 0 && std::abs(x) > limit) return {curve(std::copysign(limit, x)), 0};
  const float y = curve(x);
  if (curve.kind == ops::GateCurve::Kind::kLogistic) return {y, y * (1 - y)};
  if (curve.kind == ops::GateCurve::Kind::kTanh) return {y, 1 - y * y};
  constexpr float kNudge = 0x1p-9F;
  return {y, (curve(x + kNudge) - curve(x - kNudge)) / (2 * kNudge)};
}

// The hidden vectors are among the results, so all the gates' sums can be had again at once. Each
// step then turns its sums into their gradients.
class WalkBack {
 public:
  WalkBack(const Frame& frame, const ops::Recurrence& layer, const Products& products)
      : frame_(frame),
        layer_(layer),
        products_(products),
        batch_(frame.Output(1).shape()[0]),
        cells_(frame.Output(1).shape()[1]),
        times_(frame.Output().shape()[layer.batch_first ? 1 : 0]),
        before_(frame.Scratch<float>(times_ * batch_ * cells_).data()),
        earlier_cells_(frame.Scratch<float>((times_ + 1) * cells_).data()),
        hidden_slopes_(frame.Scratch<float>(cells_).data()),
        cell_slopes_(frame.Scratch<float>(cells_).data()),
        reset_slopes_(frame.Scratch<float>(cells_).data()),
        peepholes_(frame.Has(kPeepholes) ? frame.In(kPeepholes)
                                         : frame.Scratch<float>(3 * cells_).data()) {
    for (int64_t item = 0; item < batch_; ++item) {
      for (int64_t step = 0; step < Length(item); ++step) {
        float* before = before_ + Row(item, step) * cells_;
        if (step == 0) CopyItem(frame.In(kFirstHidden), item, before);
        if (step > 0) CopyItem(frame.Out(), Row(item, step - 1), before);
      }
    }
    from_input_ = products.Sums(0, frame.In(kSequence), times_ * batch_);
    from_hidden_ = products.Sums(1, before_, times_ * batch_);
    if (layer.cell == Cell::kGru && !layer.resets_product) FindResetSums();
  }

  void Run() {
    for (int64_t item = 0; item < batch_; ++item) RunItem(item);
    if (float* gradient = frame_.InGradient(kSequence))
      products_.PassBack(0, from_input_, times_ * batch_, gradient);
  }

 private:
  int64_t Length(int64_t item) const {
    return frame_.Has(kLengths) ? frame_.Input(kLengths).values<int32_t>()[item] : times_;
  }
  int64_t RowAt(int64_t item, int64_t time) const {
    return layer_.batch_first ? item * times_ + time : time * batch_ + item;
  }
  int64_t Row(int64_t item, int64_t step) const {
    return RowAt(item, layer_.backwards ? Length(item) - 1 - step : step);
  }
  // Zeros if there is no source.
  void CopyItem(const float* source, int64_t index, float* target) const {
    for (int64_t i = 0; i < cells_; ++i)
      target[i] = source != nullptr ? source[index * cells_ + i] : 0;
  }
  void AddItem(const float* terms, float* target, int64_t index) const {
    for (int64_t i = 0; i < cells_ && target != nullptr; ++i)
      target[index * cells_ + i] += terms[i];
  }
  float& FromInput(int64_t row, int64_t gate, int64_t i) const {
    return from_input_[row * products_.Stride(0) + gate * cells_ + i];
  }
  float& FromHidden(int64_t row, int64_t gate, int64_t i) const {
    return from_hidden_[row * products_.Stride(1) + gate * cells_ + i];
  }
  Point Gate(size_t curve, int64_t row, int64_t gate, int64_t i, float more = 0) const {
    return OnCurve(layer_.curves[curve], FromInput(row, gate, i) + FromHidden(row, gate, i) + more,
                   layer_.sum_limit);
  }
  void SetSlope(int64_t row, int64_t gate, int64_t i, float slope) const {
    FromInput(row, gate, i) = FromHidden(row, gate, i) = slope;
  }

  void FindResetSums() {
    float* reset = frame_.Scratch<float>(times_ * batch_ * cells_).data();
    for (int64_t at = 0; at < times_ * batch_ * cells_; ++at)
      reset[at] = Gate(0, at / cells_, 1, at % cells_).value * before_[at];
    from_reset_ = products_.Sums(2, reset, times_ * batch_);
  }

  void RunItem(int64_t item) {
    const bool is_lstm = layer_.cell == Cell::kLstm;
    CopyItem(frame_.OutGradient(1), item, hidden_slopes_);
    if (is_lstm) FindCells(item);
    for (int64_t step = Length(item); step-- > 0;) {
      const int64_t row = Row(item, step);
      if (const float* slopes = frame_.OutGradient())
        AddItem(slopes + row * cells_, hidden_slopes_, 0);
      for (int64_t i = 0; i < cells_; ++i) {
        const float slope = std::exchange(hidden_slopes_[i], 0);
        if (is_lstm) StepLstm(row, i, earlier_cells_[step * cells_ + i], slope);
        if (layer_.cell == Cell::kGru) StepGru(row, i, slope);
        if (layer_.cell == Cell::kPlain) SetSlope(row, 0, i, slope * Gate(0, row, 0, i).slope);
      }
      if (from_reset_ != nullptr) PassReset(row);
      products_.PassBack(1, &FromHidden(row, 0, 0), 1, hidden_slopes_);
    }
    for (int64_t time = Length(item); time < times_; ++time)
      std::fill_n(&FromInput(RowAt(item, time), 0, 0), products_.Stride(0), 0.0F);
    AddItem(hidden_slopes_, frame_.InGradient(kFirstHidden), item);
    if (is_lstm) AddItem(cell_slopes_, frame_.InGradient(kFirstCell), item);
  }

  struct Update {
    Point take;
    Point keep;
    Point candidate;
    Point cell;
  };

  Update UpdateCell(int64_t row, int64_t i, float before) const {
    const Point take = Gate(0, row, 0, i, peepholes_[i] * before);
    const Point keep = layer_.couples_gates
                           ? Point{1 - take.value, 0}
                           : Gate(0, row, 2, i, peepholes_[2 * cells_ + i] * before);
    const Point candidate = Gate(1, row, 3, i);
    const float cell = keep.value * before + take.value * candidate.value;
    const bool clips = layer_.cell_limit > 0 && std::abs(cell) > layer_.cell_limit;
    return {take, keep, candidate,
            clips ? Point{std::copysign(layer_.cell_limit, cell), 0} : Point{cell, 1}};
  }

  void FindCells(int64_t item) {
    CopyItem(frame_.OutGradient(2), item, cell_slopes_);
    CopyItem(frame_.In(kFirstCell), item, earlier_cells_);
    for (int64_t at = 0; at < Length(item) * cells_; ++at) {
      earlier_cells_[at + cells_] =
          UpdateCell(Row(item, at / cells_), at % cells_, earlier_cells_[at]).cell.value;
    }
  }

  void StepLstm(int64_t row, int64_t i, float before, float slope) {
    const auto [take, keep, candidate, cell] = UpdateCell(row, i, before);
    const Point show = Gate(0, row, 1, i, peepholes_[cells_ + i] * cell.value);
    const Point squashed = OnCurve(layer_.curves[2], cell.value, 0);
    const float of_show = slope * squashed.value * show.slope;
    const float of_cell = cell.slope * (cell_slopes_[i] + slope * show.value * squashed.slope +
                                        of_show * peepholes_[cells_ + i]);
    const float of_take =
        of_cell * (candidate.value - (layer_.couples_gates ? before : 0)) * take.slope;
    const float of_keep = of_cell * before * keep.slope;
    SetSlope(row, 0, i, of_take);
    SetSlope(row, 1, i, of_show);
    SetSlope(row, 2, i, of_keep);
    SetSlope(row, 3, i, of_cell * take.value * candidate.slope);
    cell_slopes_[i] =
        of_cell * keep.value + of_take * peepholes_[i] + of_keep * peepholes_[2 * cells_ + i];
  }

  void StepGru(int64_t row, int64_t i, float slope) {
    const Point update = Gate(0, row, 0, i);
    const Point reset = Gate(0, row, 1, i);
    float& recurrent =
        layer_.resets_product ? FromHidden(row, 2, i) : from_reset_[row * products_.Stride(2) + i];
    const float factor = layer_.resets_product ? reset.value : 1;
    const Point candidate =
        OnCurve(layer_.curves[1], FromInput(row, 2, i) + factor * recurrent, layer_.sum_limit);
    const float of_candidate = slope * (1 - update.value) * candidate.slope;
    SetSlope(row, 0, i, slope * (before_[row * cells_ + i] - candidate.value) * update.slope);
    if (layer_.resets_product) SetSlope(row, 1, i, of_candidate * recurrent * reset.slope);
    FromInput(row, 2, i) = of_candidate;
    recurrent = of_candidate * factor;
    hidden_slopes_[i] = slope * update.value;
  }

  // For a GRU that resets the candidate's operand.
  void PassReset(int64_t row) {
    std::fill_n(reset_slopes_, cells_, 0.0F);
    products_.PassBack(2, from_reset_ + row * products_.Stride(2), 1, reset_slopes_);
    for (int64_t i = 0; i < cells_; ++i) {
      const Point reset = Gate(0, row, 1, i);
      hidden_slopes_[i] += reset_slopes_[i] * reset.value;
      SetSlope(row, 1, i, reset_slopes_[i] * before_[row * cells_ + i] * reset.slope);
    }
  }

  const Frame& frame_;
  const ops::Recurrence& layer_;
  const Products& products_;
  const int64_t batch_;
  const int64_t cells_;
  const int64_t times_;
  // The hidden vector that each row starts from, and for one item the cell that each step does.
  float* const before_;
  float* const earlier_cells_;
  float* const hidden_slopes_;
  float* const cell_slopes_;
  float* const reset_slopes_;
  const float* const peepholes_;
  float* from_input_ = nullptr;
  float* from_hidden_ = nullptr;
  float* from_reset_ = nullptr;
};

class RecurrentLayer : public Operation {
 public:
  explicit RecurrentLayer(const Site& site)
      : Operation(site), layer_(site.node.get<ops::Recurrence>()) {
    opaque_operands = ~Operands(kSequence, kFirstHidden, kFirstCell);
  }

  void Forward(const Frame& frame) const override {
    Run(layer_, frame, Products(frame, layer_, training()));
  }

  void Backward(const Frame& frame) const override {
    const Products products(frame, layer_, training());
    WalkBack(frame, layer_, products).Run();
  }

 private:
  const ops::Recurrence& layer_;
};

constexpr std::array kRecurrentRules = {Rule{&ops::kRecurrence, Make<RecurrentLayer>}};

}  // namespace

std::span<const Rule> RecurrentRules() { return kRecurrentRules; }

}  // namespace octavo::gradients
