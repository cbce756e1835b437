#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string_view>
#include <vector>

#include "runtime/compile/lowering.h"

namespace octavo {

// Elementwise work on contiguous integers. It is a step of its own, or the tail of a layer's.
struct FlatOp {
  // With one operand, `b` is not read. The output may be an operand of the same element size.
  using Function = std::function<void(const void* a, const void* b, int64_t count, void* output)>;

  Function apply;
  std::vector<ValueId> operands;
  // The nodes that it stands for, in order.
  std::vector<const Node*> nodes;
  std::string_view kernel;
  // Roughly, in cycles for each element.
  double cost = 0;
};

// Nothing if the node is not elementwise, or has no kernel.
std::optional<FlatOp> LowerFlat(const Lowering& lowering, const Node& node);

// The rules that LowerFlat tries, in this order.
std::optional<FlatOp> LowerRequantization(const Lowering& lowering, const Node& node);
std::optional<FlatOp> LowerToTable(const Lowering& lowering, const Node& node);
std::optional<FlatOp> LowerQuantizedBinary(const Lowering& lowering, const Node& node);

// Whether it adds or subtracts two 8-bit tensors of one shape by ONNX's rule. A kernel does that
// faster than a chain.
bool IsSumOfBytes(const Lowering& lowering, const Node& node);

// Runs `op` on whole tensors, with broadcasting.
std::unique_ptr<Step> MakeFlatStep(FlatOp op);

}  // namespace octavo
