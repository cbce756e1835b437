#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include "ops/op.h"

namespace octavo {

enum class GateFunction : uint8_t {
  kLogistic,
  kTanh,
  kRelu,
  kAffine,
  kLeakyRelu,
  kThresholdedRelu,
  kScaledTanh,
  kHardSigmoid,
  kElu,
  kSoftsign,
  kSoftplus,
};

}  // namespace octavo

namespace octavo::ops {

// A gate's activation.
struct GateCurve {
  using Kind = GateFunction;

  Kind kind = Kind::kTanh;
  float alpha = 0;
  float beta = 0;

  float operator()(float x) const;
};

struct Recurrence {
  // The gates come in ONNX's order: input, output, forget and candidate for an LSTM, and update,
  // reset and candidate for a GRU.
  enum class Cell : uint8_t { kPlain, kGru, kLstm };

  Cell cell = Cell::kPlain;
  // For the gates, the candidate, and an LSTM's cell. A plain cell has only the first.
  std::array<GateCurve, 3> curves{};
  bool backwards = false;
  // The sequences are [batch, time, depth], and not [time, batch, depth].
  bool batch_first = false;
  // Limits on the size of a gate's sum and of an LSTM's cell, or 0 for none.
  float sum_limit = 0;
  float cell_limit = 0;
  // An LSTM forgets as much as it takes in.
  bool couples_gates = false;
  // A GRU resets the candidate's recurrent product, and not its operand.
  bool resets_product = false;

  int64_t gates() const { return cell == Cell::kLstm ? 4 : cell == Cell::kGru ? 3 : 1; }
  size_t results() const { return cell == Cell::kLstm ? 3 : 2; }
};

// One direction of a recurrent layer, which keeps nothing between runs. Results: the hidden vector
// at each time, the last one, and an LSTM's last cell. Past an item's length, the first is zero.
//
// Both kinds of weights may be int8, with a scale for each row. Their operands are then rounded to
// 16 bits, each row at a scale of its own.
extern const OpDef kRecurrence;

namespace recurrence {

// The operands, for G gates of H cells and inputs of depth D. Those after the weights are optional.
enum Slot : size_t {
  kSequence,
  kInputWeights,      // [G * H, D]
  kRecurrentWeights,  // [G * H, H]
  kInputBias,         // [G * H]
  kRecurrentBias,     // [G * H]
  kLengths,           // int32 [batch]
  kFirstHidden,       // [batch, H]
  kFirstCell,         // [batch, H]
  kPeepholes,         // [3 * H]
};

// Some rows of one of the weights, which multiply one operand.
struct Matrix {
  Slot weights = kInputWeights;
  int64_t first = 0;
  int64_t rows = 0;
};

// The input weights, the recurrent ones, and those of a GRU's candidate if its operand is reset.
// Otherwise the last has no rows.
std::array<Matrix, 3> MatricesOf(const Recurrence& layer, int64_t cells);

// The work that takes the time. Every form of it gives the same bits.
class Arithmetic {
 public:
  // Rows of int16 operands and of sums are padded to multiples of these.
  static constexpr int64_t kOperandPadding = 2;
  static constexpr int64_t kSumPadding = 16;

  virtual ~Arithmetic() = default;

  // For `count` rows of operands, and one of MatricesOf. Sums start from zero.
  virtual void Multiply(size_t matrix, const float* operands, int64_t count, float* sums) const = 0;
  virtual void Multiply(size_t matrix, const int16_t* operands, int64_t count,
                        int32_t* sums) const = 0;
  // The largest int16 operand with which no sum of that matrix can overflow.
  virtual int32_t LargestOperand(size_t matrix) const = 0;
  virtual void Apply(const GateCurve& curve, std::span<float> values) const;
};

int32_t LargestOperandFor(std::span<const int8_t> weights, int64_t depth);

void Run(const Recurrence& layer, const Call& call, const Arithmetic& arithmetic);

}  // namespace recurrence
}  // namespace octavo::ops
