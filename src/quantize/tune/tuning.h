#pragma once

#include <vector>

#include "quantize/draft.h"

namespace octavo::quantize {

// Rounds the draft's layers, from the first to the last. Each is fitted to the inputs that it
// really gets from the quantized layers before it, and takes whichever does best on the held-out
// samples: nearest rounding, that with a corrected bias, or compensated rounding. Layers that share
// their weights go on sharing them, and are rounded to the nearest step.
//
// The draft must have held-out samples. Adds a warning to it if the memory holds too few.
std::vector<TunedLayer> TuneLayers(Draft& draft, const Recipe& recipe);

}  // namespace octavo::quantize
