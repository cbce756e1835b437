#pragma once

#include <string>

#include "ops/op.h"

namespace octavo::ops {

struct Unsupported {
  // Why, where the operator's name does not say: "custom operator", "string tensors".
  std::string detail;
};

// Stands in for an operator that a file uses and Octavo lacks, so that the model can still be
// described. Node::op_name has the file's name for it.
extern const OpDef kUnsupported;

// Stands in for an operator that Octavo has, but could not import because it reads what an
// unsupported one gives. It has Unsupported too.
extern const OpDef kUnreachable;

// Throws, listing every kind of unsupported operator in the graph at once.
void RequireSupported(const Graph& graph);

}  // namespace octavo::ops
