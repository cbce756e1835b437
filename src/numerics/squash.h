#pragma once

#include <cstdint>

// The 16-bit functions of integer recurrent layers. Both give 15 fraction bits.
namespace octavo {

// It takes 12 fraction bits.
int16_t FixedLogistic(int16_t value);

// It takes from 9 to 15 fraction bits.
int16_t FixedTanh(int16_t value, int fraction_bits);

// All the results of each, which last as long as the program. The pointers are to that of 0.
const int16_t* FixedLogisticTable();
const int16_t* FixedTanhTable(int fraction_bits);

}  // namespace octavo
