#pragma once

#include <cstdint>

#include "numerics/fixed_point.h"

namespace octavo::kernels {

// What all the steps of an integer LSTM have in common. Gates come in the order input, forget,
// candidate and output.
struct IntegerLstm {
  int64_t cells;
  // From one gate to the next: a multiple of 16.
  int64_t gate_stride;
  const int32_t* bias;
  // For the products with the input and with the last output, in the form kRaised.
  Multiplier from_input[4];
  Multiplier from_output[4];
  // Tables by int16, so these point to their middles.
  const int16_t* logistic;
  const int16_t* tanh;
  const int16_t* cell_tanh;
  int cell_fraction_bits;
  int32_t lowest_cell;
  int32_t highest_cell;
  Multiplier hidden;
  int32_t hidden_zero_point;
};

struct RecurrentKernels {
  // Takes the two products of all gates, and overwrites the second. `cell` and `output` are padded
  // to the gates' stride.
  void (*integer_lstm)(const IntegerLstm& lstm, const int32_t* from_input, int32_t* from_output,
                       int32_t* cell, int32_t* output);
};

}  // namespace octavo::kernels
