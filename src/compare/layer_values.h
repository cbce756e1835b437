#pragma once

#include "octavo/compare.h"
#include "quantize/measure/sensitivity.h"
#include "quantize/measure/trace.h"

namespace octavo::report {

// Fills in the range, the clipped share and the histogram of the layer that gives `result`: of that
// or of an operand that the layer rounds, whichever is quantized and clips most. `main` may be
// null.
void DescribeValues(const quantize::Trace& trace, const quantize::MatchedGraph& matched,
                    ValueId result, const Node* main, LayerComparison& layer);

}  // namespace octavo::report
