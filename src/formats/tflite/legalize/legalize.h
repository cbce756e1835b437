#pragma once

#include "graph/module.h"
#include "ops/op.h"

namespace octavo::tflite {

// Spells out what the format or LiteRT lacks, in operators that they have. A graph that lacks
// nothing stays as it is. A module without a signature gets one for its main graph.
Module Legalize(Module module);

// Whether Legalize replaces the operator with others.
bool IsSpelledOut(const OpDef& op);

}  // namespace octavo::tflite
