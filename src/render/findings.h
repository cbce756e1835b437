#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "octavo/quantize.h"
#include "render/examination.h"

// What `octavo compare` prints for people to read, without the warnings.
namespace octavo::summary {

std::string ToText(const report::Findings& findings);

// The two models' sizes and times.
std::string Costs(uint64_t float_bytes, uint64_t quantized_bytes, const Comparison& comparison);
// Their agreement or detections, and the SQNR of each output and group.
std::string Closeness(const std::string& title, const Comparison& comparison);

// As --precision spells it.
std::string_view PrecisionName(Precision precision);

// For example "41 of 44, with 2 added", and the thresholds.
std::string KeptDetections(const Detections& detections);
// With a tilde if it is an estimate.
std::string OutputSqnr(const LayerComparison& layer);
// A sentence on those tildes, or nothing if there are none.
std::string EstimatesNote(const Comparison& comparison);

// For example "int4/int8": the weights' type, if it differs, and the activations'.
std::string Types(const LayerComparison& layer);
// A sentence on the most harmful layer, whose name is given as it is to be shown.
std::string MostHarmful(const report::Findings& findings, const std::string& name);

}  // namespace octavo::summary
