#include "ops/recurrent/lstm.h"

#include "base/error.h"
#include "ops/recurrent/lstm_cell.h"

namespace octavo::ops {
namespace {

using namespace lstm_cell;

constexpr TypeSet kLstmTypes = DataType::kFloat32 | DataType::kInt8;

// The element types of the operands that follow from those of the data and the weights.
struct Form {
  DataType weights;
  DataType peephole;
  DataType bias;
  DataType wide;  // The cell state and the normalization weights.
};

Form FormOf(const Inference& types, DataType data) {
  if (data == DataType::kInt8) return {data, DataType::kInt16, DataType::kInt32, DataType::kInt16};
  const DataType weights =
      types.Input(InputWeights(kOutputGate), "weights", {.types = kEightBit | data}).dtype;
  return {weights, weights, data, data};
}

void Require(const Inference& types, size_t index, std::string_view role, DataType dtype,
             const Sizes& shape) {
  const Sizes given = types.InputSizes(index, role, {.types = dtype, .scaled = true});
  if (!types.Allows(Same(given, shape))) {
    Fail("input {} ({}) has shape {}, but must have {}", index, role, ToString(given),
         ToString(shape));
  }
}

const TensorType& RequireState(const Inference& types, size_t index, std::string_view role,
                               DataType dtype, const Size& batch, const Size& depth) {
  const TensorType& state = types.State(index, role, {.types = dtype, .scaled = true});
  if (!types.Allows(Same(Volume(types.sizes(index)), batch * depth))) {
    Fail("the {} has shape {}, but a batch of {} needs [{}, {}]", role, ToString(state.shape),
         ToString(batch), ToString(batch), ToString(depth));
  }
  return state;
}

void RequireIntermediate(const Lstm& lstm, size_t index) {
  if (index >= lstm.intermediates.size() || lstm.intermediates[index].quantization.empty()) {
    Fail("intermediate tensor {} is missing or has no scale", index);
  }
}

void InferLstm(const Lstm& lstm, Inference& types) {
  const TensorType& input = types.Input(kSequence, "input", {3, kLstmTypes, true});
  const bool integer = input.dtype == DataType::kInt8;
  const Form form = FormOf(types, input.dtype);
  const Sizes sequence = types.InputSizes(kSequence, "input", {.rank = 3});
  const Sizes recurrent =
      types.InputSizes(RecurrentWeights(kOutputGate), "recurrent weights", {.rank = 2});
  const Size& cells = recurrent[0];
  const Size& outputs = recurrent[1];
  if (!types.Allows(AtMost(1, cells))) Fail("it has no cells");
  if (!(lstm.cell_clip >= 0 && lstm.projection_clip >= 0)) Fail("its clips must not be negative");

  for (size_t gate = 0; gate < kGateCount; ++gate) {
    if (gate == kInputGate && !types.Has(InputWeights(gate))) continue;
    Require(types, InputWeights(gate), "weights", form.weights, {cells, sequence[2]});
    Require(types, RecurrentWeights(gate), "recurrent weights", form.weights, recurrent);
    Require(types, GateBias(gate), "bias", form.bias, {cells});
    if (gate != kCandidateGate && types.Has(Peephole(gate))) {
      Require(types, Peephole(gate), "peephole weights", form.peephole, {cells});
    }
    if (types.Has(NormWeights(gate))) {
      Require(types, NormWeights(gate), "normalization weights", form.wide, {cells});
      if (integer) RequireIntermediate(lstm, gate);
    }
  }
  if (types.Has(kProjection) || !types.Allows(Same(outputs, cells))) {
    Require(types, kProjection, "projection", form.weights, {outputs, cells});
  }
  if (types.Has(kProjectionBias)) {
    Require(types, kProjectionBias, "projection bias", form.bias, {outputs});
  }

  const Size& batch = sequence[lstm.time_major ? 1 : 0];
  RequireState(types, kOutputState, "output state", input.dtype, batch, outputs);
  const TensorType& cell = RequireState(types, kCellState, "cell state", form.wide, batch, cells);
  if (integer) {
    CellFractionBits(cell);
    RequireIntermediate(lstm, kHidden);
  }
  types.Declared(0, {.scaled = true});
  types.SetOutput(0, input.dtype, {sequence[0], sequence[1], outputs});
}

void LstmReference(const Lstm& lstm, const Call& call) {
  if (call.Input(kSequence).dtype() == DataType::kInt8) {
    RunIntegerLstm(lstm, call);
  } else {
    RunFloatLstm(lstm, call);
  }
}

}  // namespace

constexpr OpDef kUnidirectionalSequenceLstm = DefineOp<Lstm, InferLstm, LstmReference>(
    {.name = "UNIDIRECTIONAL_SEQUENCE_LSTM",
     .types = kLstmTypes,
     .storable_operands = Operands(1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, kProjection),
     .notes = "The batch size is that of the state tensors. No diagonal recurrent weights."});

}  // namespace octavo::ops
