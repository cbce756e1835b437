// The float LSTM as Keras writes it: four gates, with no peepholes, normalization or projection.

#include "ops/recurrent/lstm.h"

#include <algorithm>
#include <cmath>

#include "base/arithmetic.h"
#include "ops/recurrent/lstm_cell.h"
#include "runtime/layers/panel.h"
#include "runtime/steps/steps.h"

namespace octavo {
namespace {

namespace lstm_cell = ops::lstm_cell;

// All gates are one matrix times the input joined to the last output, and then one logistic
// function, since tanh(x) = 2 * logistic(2x) - 1.
struct Gates {
  Gates(const Lowering& lowering, const Node& lstm)
      : cells(lowering.type(lstm.inputs[lstm_cell::InputWeights(0)]).shape[0]),
        depth(lowering.type(lstm.inputs[lstm_cell::InputWeights(0)]).shape[1]),
        width(lowering.kernels().product.panel_vectors * lowering.kernels().lanes),
        sums(RoundUp(lstm_cell::kGateCount * cells, width)),
        steps(EvenOffsets(depth + cells, sizeof(float))),
        weights(lowering.packer()->Allocate(sums * steps.size() * sizeof(float))),
        bias(sums),
        multiply(lowering.packer()->float_product()) {
    for (size_t gate = 0; gate < lstm_cell::kGateCount; ++gate) Pack(lowering, lstm, gate);
  }

  void Pack(const Lowering& lowering, const Node& lstm, size_t gate) {
    const auto values = [&](size_t operand) {
      return lowering.value(lstm.inputs[operand]).values<float>();
    };
    const auto from_input = values(lstm_cell::InputWeights(gate));
    const auto from_output = values(lstm_cell::RecurrentWeights(gate));
    const float factor = gate == lstm_cell::kCandidateGate ? 2 : 1;
    for (int64_t cell = 0; cell < cells; ++cell) {
      const int64_t sum = static_cast<int64_t>(gate) * cells + cell;
      bias[sum] = factor * values(lstm_cell::GateBias(gate))[cell];
      float* column = weights.as<float>() + sum / width * width * steps.size() + sum % width;
      for (int64_t slot = 0; slot < depth + cells; ++slot) {
        column[slot * width] = factor * (slot < depth ? from_input[cell * depth + slot]
                                                      : from_output[cell * cells + slot - depth]);
      }
    }
  }

  int64_t cells;
  int64_t depth;
  int64_t width;
  int64_t sums;
  std::vector<uint32_t> steps;
  AlignedBuffer weights;
  std::vector<float> bias;
  void (*multiply)(const kernels::Product&);
};

class LstmTask : public Task {
 public:
  LstmTask(const Workspace& workspace, const Step& step, const Gates& gates)
      : kernels_(workspace.kernels()),
        step_(step),
        gates_(gates),
        attributes_(step.node->get<ops::Lstm>()),
        sequence_(workspace.shape(step.inputs[0])),
        cells_(gates.cells) {
    scratch_bytes = (gates.sums + gates.steps.size()) * sizeof(float);
    kernel = "float product";
    multiply_adds =
        sequence_[0] * sequence_[1] * lstm_cell::kGateCount * cells_ * std::ssize(gates.steps);
  }

  void Run(Workspace& workspace) override {
    const std::vector<ValueId>& inputs = step_.inputs;
    auto* gates = reinterpret_cast<float*>(workspace.Scratch(0));
    float* joined = gates + gates_.sums;
    const int64_t depth = gates_.depth;
    for (int64_t row = 0; row < sequence_[0] * sequence_[1]; ++row) {
      const int64_t item = attributes_.time_major ? row % sequence_[1] : row / sequence_[1];
      float* output = workspace.Write<float>(inputs[1]) + item * cells_;
      std::copy_n(workspace.Read<float>(inputs[0]) + row * depth, depth, joined);
      std::copy_n(output, cells_, joined + depth);
      Multiply(joined, gates);
      Advance(gates, workspace.Write<float>(inputs[2]) + item * cells_, output);
      std::copy_n(output, cells_, workspace.Write<float>(step_.node->outputs[0]) + row * cells_);
    }
  }

 private:
  void Multiply(const float* joined, float* gates) const {
    static constexpr uint32_t kOnlyRow = 0;
    for (int64_t first = 0; first < gates_.sums; first += gates_.width) {
      gates_.multiply(
          {.activations = reinterpret_cast<const std::byte*>(joined),
           .rows = &kOnlyRow,
           .row_count = 1,
           .steps = gates_.steps.data(),
           .step_count = std::ssize(gates_.steps),
           .weights = gates_.weights.data() + first * gates_.steps.size() * sizeof(float),
           .initial = &gates_.bias[first],
           .vectors = kernels_.product.panel_vectors,
           .sums = gates + first,
           .lowest = -INFINITY,
           .highest = INFINITY});
    }
  }

  void Advance(float* gates, float* state, float* output) const {
    const auto logistic = [this](float* values, int64_t count) {
      kernels_.elementwise.unary_floats(kernels::UnaryOp::kLogistic, values, count, 0, 1, values);
    };
    logistic(gates, gates_.sums);
    float* take = gates + lstm_cell::kInputGate * cells_;
    const float* keep = gates + lstm_cell::kForgetGate * cells_;
    const float* candidate = gates + lstm_cell::kCandidateGate * cells_;
    const float* show = gates + lstm_cell::kOutputGate * cells_;
    const float limit = attributes_.cell_clip > 0 ? attributes_.cell_clip : INFINITY;
    // The input gate's place is then free for the new state's tanh.
    for (int64_t i = 0; i < cells_; ++i) {
      state[i] = std::clamp(keep[i] * state[i] + take[i] * (2 * candidate[i] - 1), -limit, limit);
      take[i] = 2 * state[i];
    }
    logistic(take, cells_);
    for (int64_t i = 0; i < cells_; ++i) output[i] = show[i] * (2 * take[i] - 1);
  }

  const kernels::KernelSet& kernels_;
  const Step& step_;
  const Gates& gates_;
  const ops::Lstm& attributes_;
  const Shape sequence_;
  const int64_t cells_;
};

class LstmStep : public Step {
 public:
  LstmStep(const Node& lstm, const Gates& gates) : gates_(gates) {
    inputs = {lstm.inputs[lstm_cell::kSequence], lstm.inputs[lstm_cell::kOutputState],
              lstm.inputs[lstm_cell::kCellState]};
  }

  std::unique_ptr<Task> Reshape(const Workspace& workspace) const override {
    return std::make_unique<LstmTask>(workspace, *this, gates_);
  }

 private:
  const Gates& gates_;
};

}  // namespace

std::unique_ptr<Step> LowerLstm(const Lowering& lowering, const Node& node) {
  std::vector<const Value*> constants;
  const auto is_float_constant = [&](size_t operand) {
    if (node.has_input(operand)) constants.push_back(&lowering.value(node.inputs[operand]));
    return node.has_input(operand) && lowering.value(node.inputs[operand]).is_constant() &&
           lowering.type(node.inputs[operand]).dtype == DataType::kFloat32;
  };
  if (!node.get<ops::Lstm>().tanh || node.has_input(lstm_cell::kProjection)) return nullptr;
  for (size_t gate = 0; gate < lstm_cell::kGateCount; ++gate) {
    if (!is_float_constant(lstm_cell::InputWeights(gate)) ||
        !is_float_constant(lstm_cell::RecurrentWeights(gate)) ||
        !is_float_constant(lstm_cell::GateBias(gate)) ||
        node.has_input(lstm_cell::Peephole(gate)) || node.has_input(lstm_cell::NormWeights(gate))) {
      return nullptr;
    }
  }
  return std::make_unique<LstmStep>(
      node, lowering.packer()->Shared(Packing::kLstm, constants, {lowering.packer()->ordered()},
                                      [&] { return Gates(lowering, node); }));
}

}  // namespace octavo
