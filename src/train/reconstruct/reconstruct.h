#pragma once

#include <string>
#include <vector>

#include "octavo/quantize.h"
#include "quantize/draft.h"

namespace octavo::train {

// Effort::kBest. Block by block, learns the rounding of the weights, their steps, the biases and
// the ranges that bring a block's results closest to the float model's. Nothing is kept unless it
// helps on the draft's held-out samples. A block that cannot be trained stays as it is, with a
// warning.
void Reconstruct(quantize::Draft& draft, const QuantizeOptions& options,
                 std::vector<std::string>& warnings);

}  // namespace octavo::train
