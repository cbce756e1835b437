#pragma once

#include <string>
#include <vector>

#include "octavo/quantize.h"
#include "quantize/draft.h"

namespace octavo::train {

// Effort::kBest. Balances channels more boldly, and searches ranges by their effect on the outputs.
// Then learns the rounding of the weights, their steps, the biases and the ranges, block by block
// and as a whole. Nothing is kept unless it helps on the draft's held-out samples and their
// variants. A block that cannot be trained stays as it is, with a warning.
void Reconstruct(quantize::Draft& draft, const QuantizeOptions& options,
                 std::vector<std::string>& warnings);

}  // namespace octavo::train
