#pragma once

#include <span>
#include <vector>

#include "octavo/quantize.h"
#include "quantize/draft.h"

namespace octavo::train {

struct SearchedRanges {
  // For each value.
  std::vector<quantize::Range> ranges;
  // The values whose ranges each cause much of the noise, and those that have to scale with them.
  std::vector<ValueId> dominant;
};

// The draft's ranges, with the most harmful ones chosen by trial: each is tried with the rest of
// the model in float, and scored by the outputs on the samples. A histogram cannot tell which
// values the outputs depend on.
SearchedRanges SearchRanges(const quantize::Draft& draft, std::span<const quantize::Sample> samples,
                            const QuantizeOptions& options);

}  // namespace octavo::train
