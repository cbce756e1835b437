#pragma once

#include "passes/rewriter.h"

namespace octavo::tflite {

bool HasExplicitPadding(const Node& node);

// Replaces such a node with one that pads as SAME or VALID, and what else that takes.
bool SpellOutPadding(Rewriter& graph, const Node& node);

}  // namespace octavo::tflite
