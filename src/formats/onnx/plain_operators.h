#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

#include "ops/table.h"

namespace octavo::onnx {

// An elementwise operator without attributes that means the same to ONNX and to Octavo, and gives
// its operands' type. One entry serves the reader and the writer.
struct PlainOperator {
  std::string_view onnx_name;
  std::string_view name;
  // As in Spelling.
  int64_t opset = 0;

  const OpDef& op() const { return *ops::FindOperator(name); }
};

inline size_t PlainOperandCount(const OpDef& op) { return op.family == Family::kPointwise ? 1 : 2; }

inline constexpr auto kPlainOperators = std::to_array<PlainOperator>({
    // clang-format off
    {"Acos", "ACOS"},
    {"And", "LOGICAL_AND"},
    {"BitwiseAnd", "BITWISE_AND", 18},
    {"BitwiseOr", "BITWISE_OR", 18},
    {"BitwiseXor", "BITWISE_XOR", 18},
    {"Ceil", "CEIL"},
    {"Cos", "COS"},
    {"Erf", "ERF"},
    {"Exp", "EXP"},
    {"Floor", "FLOOR"},
    {"HardSwish", "HARD_SWISH"},
    {"Log", "LOG"},
    {"Neg", "NEG"},
    {"Not", "LOGICAL_NOT"},
    {"Or", "LOGICAL_OR"},
    {"Round", "ROUND"},
    {"Sigmoid", "LOGISTIC"},
    {"Sign", "SIGN"},
    {"Sin", "SIN"},
    {"Sqrt", "SQRT"},
    {"Tanh", "TANH"},
    // clang-format on
});

}  // namespace octavo::onnx
