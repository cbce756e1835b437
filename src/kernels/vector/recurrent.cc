#include "kernels/recurrent.h"

#include "kernels/vector/simd.h"

namespace octavo::kernels::OCTAVO_SET {
namespace {

class UniformRescaler {
 public:
  OCTAVO_INLINE explicit UniformRescaler(Multiplier multiplier)
      : rescaler_(Splat<I32>(multiplier.mantissa), Splat<I32>(multiplier.exponent)) {}

  OCTAVO_INLINE I32 operator()(I32 values) const { return FromRescaledOrder(rescaler_(values)); }

 private:
  Rescaler<RescaleForm::kRaised> rescaler_;
};

OCTAVO_INLINE I32 ToWord(I32 values) {
  return Clamp(values, Splat<I32>(INT16_MIN), Splat<I32>(INT16_MAX));
}

// Halves go away from zero. A comparison gives -1.
OCTAVO_INLINE I32 ShiftRounding(I32 values, int shift) {
  return (values + (1 << (shift - 1)) + (values < 0)) >> shift;
}

OCTAVO_INLINE void LookUpWords(const int16_t* table, const int32_t* indices, int64_t count,
                               int32_t* found) {
#pragma GCC unroll 4
  for (int64_t i = 0; i < count; ++i) found[i] = table[indices[i]];
}

void AdvanceIntegerLstm(const IntegerLstm& lstm, const int32_t* from_input, int32_t* gates,
                        int32_t* cell, int32_t* output) {
  const int64_t cells = lstm.cells;
  const int64_t stride = lstm.gate_stride;
  for (int gate = 0; gate < 4; ++gate) {
    const UniformRescaler first(lstm.from_input[gate]);
    const UniformRescaler second(lstm.from_output[gate]);
    for (int64_t at = gate * stride; at < gate * stride + cells; at += kLanes) {
      const I32 sums = WrappingAdd(Load<I32>(from_input + at), Load<I32>(lstm.bias + at));
      Store(ToWord(ToWord(first(sums)) + second(Load<I32>(gates + at))), gates + at);
    }
  }
  for (int gate = 0; gate < 4; ++gate)
    LookUpWords(gate == 2 ? lstm.tanh : lstm.logistic, gates + gate * stride, cells,
                gates + gate * stride);
  const auto gate = [&](int index, int64_t at) __attribute__((always_inline)) {
    return Load<I32>(gates + index * stride + at);
  };
  for (int64_t at = 0; at < cells; at += kLanes) {
    const I32 kept = ShiftRounding(gate(1, at) * Load<I32>(cell + at), 15);
    const I32 taken = ShiftRounding(gate(0, at) * gate(2, at), 30 - lstm.cell_fraction_bits);
    Store(Clamp(kept + taken, Splat<I32>(lstm.lowest_cell), Splat<I32>(lstm.highest_cell)),
          cell + at);
  }
  LookUpWords(lstm.cell_tanh, cell, cells, gates);
  const UniformRescaler hidden(lstm.hidden);
  for (int64_t at = 0; at < cells; at += kLanes) {
    const I32 shown = hidden(gate(3, at) * gate(0, at));
    Store(Clamp(shown + lstm.hidden_zero_point, Splat<I32>(INT8_MIN), Splat<I32>(INT8_MAX)),
          output + at);
  }
}

}  // namespace

extern constexpr RecurrentKernels kRecurrent = {AdvanceIntegerLstm};

}  // namespace octavo::kernels::OCTAVO_SET
