// The integer LSTM as Keras writes it: four gates, with no peepholes, normalization or projection.

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <iterator>
#include <optional>
#include <utility>

#include "base/arithmetic.h"
#include "numerics/squash.h"
#include "ops/recurrent/lstm_cell.h"
#include "runtime/layers/row_product.h"
#include "runtime/steps/steps.h"

namespace octavo {
namespace {

namespace lstm_cell = ops::lstm_cell;

constexpr int kSumFractionBits = 12;
// Within these, no sum overflows when it is rescaled.
constexpr int64_t kMostDepth = 4096;
constexpr int32_t kLargestBias = 1 << 26;
constexpr int kLargestExponent = 2;

// One operand of all the gates, each padded to `stride` rows.
template <class T>
std::vector<T> PadGates(const Lowering& lowering, const Node& node, size_t (*slot_of)(size_t),
                        int64_t stride) {
  std::vector<T> all;
  for (size_t gate = 0; gate < lstm_cell::kGateCount; ++gate) {
    const Value& part = lowering.value(node.inputs[slot_of(gate)]);
    std::ranges::copy(part.values<T>(), std::back_inserter(all));
    all.resize((gate + 1) * stride * part.type.shape.count() / part.type.shape[0]);
  }
  return all;
}

struct GateProducts {
  RowProduct from_input;
  RowProduct from_output;
};

class IntegerLstmTask : public Task {
 public:
  IntegerLstmTask(const Workspace& workspace, const Step& step, const kernels::IntegerLstm& lstm,
                  const GateProducts& products)
      : step_(step),
        lstm_(lstm),
        products_(products),
        time_major_(step.node->get<ops::Lstm>().time_major),
        sequence_(workspace.shape(step.inputs[0])),
        cells_(lstm.cells),
        stride_(lstm.gate_stride),
        depth_(RoundUp(sequence_[2], 2)) {
    scratch_bytes = ((kTimesAtOnce + 1) * 4 + 3) * stride_ * sizeof(int32_t) +
                    kTimesAtOnce * depth_ * sizeof(int16_t);
    kernel = "word product";
    multiply_adds = sequence_[0] * sequence_[1] * 4 * cells_ * (sequence_[2] + cells_);
  }

  void Run(Workspace& workspace) override {
    for (int64_t item = 0; item < sequence_[time_major_ ? 1 : 0]; ++item) RunItem(workspace, item);
  }

 private:
  static constexpr int64_t kTimesAtOnce = 24;

  template <class T>
  static void Centre(const T* stored, int64_t count, int32_t zero_point, int16_t* operands) {
    for (int64_t i = 0; i < count; ++i) operands[i] = static_cast<int16_t>(stored[i] - zero_point);
  }

  void RunItem(Workspace& workspace, int64_t item) const {
    auto* from_input = reinterpret_cast<int32_t*>(workspace.Scratch(0));
    int32_t* from_output = from_input + kTimesAtOnce * 4 * stride_;
    int32_t* cell = from_output + 4 * stride_;
    int32_t* output = cell + stride_;
    auto* last = reinterpret_cast<int16_t*>(output + stride_);
    int16_t* operands = last + 2 * stride_;
    std::fill(reinterpret_cast<std::byte*>(cell), workspace.Scratch(0) + scratch_bytes,
              std::byte{0});

    const std::vector<ValueId>& inputs = step_.inputs;
    int8_t* kept_output = workspace.Write<int8_t>(inputs[1]) + item * cells_;
    int16_t* kept_cell = workspace.Write<int16_t>(inputs[2]) + item * cells_;
    std::copy_n(kept_output, cells_, output);
    std::copy_n(kept_cell, cells_, cell);
    const int32_t input_zero = workspace.type(inputs[0]).quantization.zero_point();
    const int32_t output_zero = workspace.type(inputs[1]).quantization.zero_point();
    const int64_t times = sequence_[time_major_ ? 0 : 1];
    const auto row_at = [&](int64_t time) {
      return time_major_ ? time * sequence_[1] + item : item * times + time;
    };
    for (int64_t first = 0; first < times; first += kTimesAtOnce) {
      const int64_t count = std::min(kTimesAtOnce, times - first);
      for (int64_t time = 0; time < count; ++time) {
        Centre(workspace.Read<int8_t>(inputs[0]) + row_at(first + time) * sequence_[2],
               sequence_[2], input_zero, operands + time * depth_);
      }
      products_.from_input.Multiply(operands, count, from_input);
      for (int64_t time = 0; time < count; ++time) {
        Centre(output, cells_, output_zero, last);
        products_.from_output.Multiply(last, 1, from_output);
        workspace.kernels().recurrent.integer_lstm(lstm_, from_input + time * 4 * stride_,
                                                   from_output, cell, output);
        std::copy_n(
            output, cells_,
            workspace.Write<int8_t>(step_.node->outputs[0]) + row_at(first + time) * cells_);
      }
    }
    std::copy_n(output, cells_, kept_output);
    std::copy_n(cell, cells_, kept_cell);
  }

  const Step& step_;
  const kernels::IntegerLstm& lstm_;
  const GateProducts& products_;
  const bool time_major_;
  const Shape sequence_;
  const int64_t cells_;
  const int64_t stride_;
  const int64_t depth_;
};

class IntegerLstmStep : public Step {
 public:
  IntegerLstmStep(const Lowering& lowering, const Node& layer, const kernels::IntegerLstm& lstm,
                  const GateProducts& products)
      : lstm_(lstm),
        products_(products),
        bias_(PadGates<int32_t>(lowering, layer, lstm_cell::GateBias, lstm.gate_stride)) {
    inputs = {layer.inputs[lstm_cell::kSequence], layer.inputs[lstm_cell::kOutputState],
              layer.inputs[lstm_cell::kCellState]};
    lstm_.bias = bias_.data();
  }

  std::unique_ptr<Task> Reshape(const Workspace& workspace) const override {
    return std::make_unique<IntegerLstmTask>(workspace, *this, lstm_, products_);
  }

 private:
  kernels::IntegerLstm lstm_;
  const GateProducts& products_;
  std::vector<int32_t> bias_;
};

// Empty unless the node is of the plain form.
std::vector<const Value*> PlainWeights(const Lowering& lowering, const Node& node) {
  if (lowering.type(node.inputs[0]).dtype != DataType::kInt8 ||
      node.has_input(lstm_cell::kProjection))
    return {};
  std::vector<const Value*> weights;
  for (size_t gate = 0; gate < lstm_cell::kGateCount; ++gate) {
    if (!node.has_input(lstm_cell::InputWeights(gate)) ||
        node.has_input(lstm_cell::Peephole(gate)) || node.has_input(lstm_cell::NormWeights(gate))) {
      return {};
    }
    for (const size_t slot : {lstm_cell::InputWeights(gate), lstm_cell::RecurrentWeights(gate)}) {
      weights.push_back(&lowering.value(node.inputs[slot]));
      if (!weights.back()->is_constant()) return {};
      const int64_t depth = weights.back()->type.shape[1];
      if (depth < 1 || depth > kMostDepth) return {};
    }
    const Value& bias = lowering.value(node.inputs[lstm_cell::GateBias(gate)]);
    const auto is_large = [](int64_t term) { return std::abs(term) > kLargestBias; };
    if (!bias.is_constant() || std::ranges::any_of(bias.values<int32_t>(), is_large)) return {};
  }
  return weights;
}

// Where a factor is formed in float follows the reference.
std::optional<kernels::IntegerLstm> ConstantsOf(const Lowering& lowering, const Node& node) {
  const auto scale = [&](size_t slot) {
    return lowering.type(node.inputs[slot]).quantization.scale();
  };
  const auto& attributes = node.get<ops::Lstm>();
  const Quantization& hidden = attributes.intermediates[lstm_cell::kHidden].quantization;
  const int64_t cells = lowering.type(node.inputs[lstm_cell::GateBias(0)]).shape[0];
  const int bits = lstm_cell::CellFractionBits(lowering.type(node.inputs[lstm_cell::kCellState]));
  const auto clip = static_cast<int32_t>(
      std::min<float>(attributes.cell_clip / scale(lstm_cell::kCellState), INT16_MAX));
  kernels::IntegerLstm lstm{.cells = cells,
                            .gate_stride = RoundUp(cells, RowProduct::kSumPadding),
                            .logistic = FixedLogisticTable(),
                            .tanh = FixedTanhTable(kSumFractionBits),
                            .cell_tanh = FixedTanhTable(bits),
                            .cell_fraction_bits = bits,
                            .lowest_cell = clip > 0 ? -clip : INT16_MIN,
                            .highest_cell = clip > 0 ? clip : INT16_MAX,
                            .hidden = SplitMultiplier(0x1p-30F / hidden.scale()),
                            .hidden_zero_point = hidden.zero_point()};
  for (size_t gate = 0; gate < lstm_cell::kGateCount; ++gate) {
    const auto multiplier = [&](size_t weights, size_t operand) {
      return SplitMultiplier(scale(weights) * scale(operand) * (1 << kSumFractionBits));
    };
    lstm.from_input[gate] = multiplier(lstm_cell::InputWeights(gate), lstm_cell::kSequence);
    lstm.from_output[gate] = multiplier(lstm_cell::RecurrentWeights(gate), lstm_cell::kOutputState);
    if (std::max(lstm.from_input[gate].exponent, lstm.from_output[gate].exponent) >
        kLargestExponent)
      return std::nullopt;
  }
  const bool fits = lstm.hidden.exponent < 0 && std::in_range<int16_t>(lstm.hidden_zero_point);
  return fits ? std::optional(lstm) : std::nullopt;
}

}  // namespace

std::unique_ptr<Step> LowerIntegerLstm(const Lowering& lowering, const Node& node) {
  const std::vector<const Value*> weights = PlainWeights(lowering, node);
  const auto lstm = weights.empty() ? std::nullopt : ConstantsOf(lowering, node);
  if (!lstm) return nullptr;
  const auto pack = [&](size_t (*slot_of)(size_t)) {
    const std::vector<int8_t> all = PadGates<int8_t>(lowering, node, slot_of, lstm->gate_stride);
    return RowProduct(*lowering.packer(), all, lowering.type(node.inputs[slot_of(0)]).shape[1]);
  };
  return std::make_unique<IntegerLstmStep>(
      lowering, node, *lstm, lowering.packer()->Shared(Packing::kIntegerLstm, weights, {}, [&] {
        return GateProducts{pack(lstm_cell::InputWeights), pack(lstm_cell::RecurrentWeights)};
      }));
}

}  // namespace octavo
