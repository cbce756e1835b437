#pragma once

#include <optional>
#include <string>

#include "graph/module.h"

// A result should be no larger than its source.
namespace octavo::quantize {

// Rounds the weights of the float layers to what float16 holds, so that a file can store them so.
void RoundToHalves(Graph& graph);

// A warning with the cause, if the result's file is the larger.
std::optional<std::string> DescribeGrowth(const Module& source, const Module& result,
                                          FileFormat format);

}  // namespace octavo::quantize
