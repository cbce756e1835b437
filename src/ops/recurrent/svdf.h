#pragma once

#include <cstdint>

#include "ops/elementwise/activation.h"
#include "ops/op.h"

namespace octavo::ops {

struct Svdf {
  // So many filters are summed for each result.
  int64_t rank = 1;
  // The integer form ignores it.
  Activation activation = Activation::kNone;
  // As in FullyConnected.
  bool asymmetric_inputs = false;
};

// Filters features over the last M runs. Operands: input [batch, D]; feature weights [F, D]; time
// weights [F, M]; optional bias [F / rank]; the state [batch, F * M].
extern const OpDef kSvdf;

}  // namespace octavo::ops
