#pragma once

#include <cstddef>
#include <optional>

#include "kernels/chain.h"
#include "ops/elementwise/activation.h"
#include "runtime/compile/lowering.h"

namespace octavo {

// A node that a chain can compute: it works element by element, in float. Operands and results
// that are codes are dequantized and quantized on the way.
struct Link {
  size_t operands = 1;
  // Nothing if it only converts or clamps.
  std::optional<kernels::ChainOp> op;
  kernels::UnaryOp function = kernels::UnaryOp::kIdentity;
  float constant = 0;
  // Then these.
  bool squares = false;
  Bounds<float> bounds = ops::RealBounds(ops::Activation::kNone);
};

std::optional<Link> AsLink(const Lowering& lowering, const Node& node);

}  // namespace octavo
