#include <algorithm>
#include <array>
#include <cmath>
#include <span>

#include "numerics/functions.h"
#include "ops/layers/weighted.h"
#include "ops/recurrent/lstm_cell.h"

namespace octavo::ops::lstm_cell {
namespace {

using Vector = std::span<const float>;

// Empty for an operand that is left out.
Vector RealValues(const Call& call, size_t index) {
  if (!call.Has(index)) return {};
  const Operand& operand = call.Input(index);
  if (operand.dtype() == DataType::kFloat32) return operand.values<float>();
  // Old converters labelled such weights uint8, but stored signed values all the same.
  const std::span<float> real = call.Scratch<float>(operand.shape().count());
  const float scale = operand.quantization().scale();
  std::ranges::transform(operand.values<int8_t>(), real.begin(),
                         [scale](int8_t stored) { return static_cast<float>(stored) * scale; });
  return real;
}

// Four rows at a time, since one row's sums would each wait for the one before. The loops of fixed
// length become vector instructions.
void AddProduct(Vector matrix, Vector vector, std::span<float> sums) {
  constexpr size_t kRows = 4;
  constexpr size_t kLanes = 4;
  const size_t depth = vector.size();
  const size_t whole = depth - depth % kLanes;
  size_t row = 0;
  for (; row + kRows <= sums.size(); row += kRows) {
    const float* rows = matrix.data() + row * depth;
    std::array<std::array<float, kLanes>, kRows> lanes{};
    for (size_t i = 0; i < whole; i += kLanes) {
#pragma GCC unroll 4
      for (size_t r = 0; r < kRows; ++r) {
        for (size_t lane = 0; lane < kLanes; ++lane) {
          lanes[r][lane] += rows[r * depth + i + lane] * vector[i + lane];
        }
      }
    }
#pragma GCC unroll 4
    for (size_t r = 0; r < kRows; ++r) {
      float sum = (lanes[r][0] + lanes[r][2]) + (lanes[r][1] + lanes[r][3]);
      for (size_t i = whole; i < depth; ++i) sum += rows[r * depth + i] * vector[i];
      sums[row + r] += sum;
    }
  }
  for (; row < sums.size(); ++row) {
    sums[row] = FusedSum(sums[row], matrix.data() + row * depth, vector.data(), std::ssize(vector));
  }
}

void Normalize(Vector weights, std::span<float> values) {
  const auto count = static_cast<float>(values.size());
  float sum = 0;
  for (const float value : values) sum += value;
  const float mean = sum / count;
  float squares = 0;
  for (const float value : values) squares += (value - mean) * (value - mean);
  const float factor = 1 / std::sqrt(squares / count + 1e-8F);
  for (size_t i = 0; i < values.size(); ++i) values[i] = (values[i] - mean) * factor * weights[i];
}

using lanes::Logistic;

float Clip(float value, float limit) {
  return limit > 0 ? std::clamp(value, -limit, limit) : value;
}

class FloatGate {
 public:
  FloatGate() = default;
  FloatGate(const Call& call, size_t gate)
      : weights_(RealValues(call, InputWeights(gate))),
        recurrent_(RealValues(call, RecurrentWeights(gate))),
        peephole_(gate == kCandidateGate ? Vector() : RealValues(call, Peephole(gate))),
        norm_(RealValues(call, NormWeights(gate))),
        bias_(RealValues(call, GateBias(gate))),
        sums_(call.Scratch<float>(static_cast<int64_t>(bias_.size()))) {}

  // Before the activation. Empty for a gate that is left out.
  Vector Sums(Vector input, Vector output, Vector cell) const {
    std::ranges::fill(sums_, 0.0F);
    AddProduct(weights_, input, sums_);
    AddProduct(recurrent_, output, sums_);
    for (size_t i = 0; i < peephole_.size(); ++i) sums_[i] += peephole_[i] * cell[i];
    if (!norm_.empty()) Normalize(norm_, sums_);
    for (size_t i = 0; i < bias_.size(); ++i) sums_[i] += bias_[i];
    return sums_;
  }

 private:
  Vector weights_;
  Vector recurrent_;
  Vector peephole_;
  Vector norm_;
  Vector bias_;
  std::span<float> sums_;
};

}  // namespace

void RunFloatLstm(const Lstm& lstm, const Call& call) {
  std::array<FloatGate, kGateCount> gates;
  for (size_t gate = 0; gate < kGateCount; ++gate) {
    if (call.Has(InputWeights(gate))) gates[gate] = FloatGate(call, gate);
  }
  const Vector projection = RealValues(call, kProjection);
  const Vector projection_bias = RealValues(call, kProjectionBias);
  const std::span<float> hidden = call.Scratch<float>(call.Input(GateBias(kOutputGate)).shape()[0]);
  const Bounds<float> bounds = RealBounds(lstm.activation);
  const auto squash = [&](float value) {
    return lstm.tanh ? 2 * Logistic(2 * value) - 1
                     : std::clamp(value, bounds.lowest, bounds.highest);
  };

  ForEachStep<float, float>(
      lstm, call, [&](Vector input, std::span<float> output, std::span<float> cell) {
        const Vector take = gates[kInputGate].Sums(input, output, cell);
        const Vector keep = gates[kForgetGate].Sums(input, output, cell);
        const Vector candidate = gates[kCandidateGate].Sums(input, output, cell);
        for (size_t i = 0; i < cell.size(); ++i) {
          const float kept = Logistic(keep[i]);
          const float taken = take.empty() ? 1 - kept : Logistic(take[i]);
          cell[i] = Clip(kept * cell[i] + taken * squash(candidate[i]), lstm.cell_clip);
        }
        const Vector show = gates[kOutputGate].Sums(input, output, cell);
        for (size_t i = 0; i < cell.size(); ++i) hidden[i] = Logistic(show[i]) * squash(cell[i]);

        if (projection.empty()) {
          std::ranges::copy(hidden, output.begin());
          return;
        }
        std::ranges::fill(output, 0.0F);
        std::ranges::copy(projection_bias, output.begin());
        AddProduct(projection, hidden, output);
        for (float& value : output) value = Clip(value, lstm.projection_clip);
      });
}

}  // namespace octavo::ops::lstm_cell
