#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "octavo/quantize.h"
#include "quantize/draft.h"

// The two halves of Quantize, for work that goes between them.
namespace octavo {

struct PostTraining {
  quantize::Draft draft;
  int64_t samples = 0;
  std::vector<std::string> warnings;
};

// Reads all samples, and does what Effort::kFast or else Effort::kDefault does.
PostTraining QuantizeToDraft(const Model& model, SampleStream& samples,
                             const QuantizeOptions& options);

// The model with the draft's integer graph as its main graph.
QuantizeResult ToQuantizeResult(const Model& model, const PostTraining& work);

}  // namespace octavo
