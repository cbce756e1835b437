#pragma once

#include "graph/graph.h"
#include "passes/rewriter.h"

namespace octavo::tflite {

// LiteRT's own float convolutions need a bias.
void GiveConvolutionsBiases(Graph& graph);

// XNNPACK checks a layer against the shapes in the file. So where a convolution's channels are an
// open size, their number becomes its default.
void ChooseDefaultChannels(Graph& graph);

// Whether the node is a matrix product that LiteRT refuses or gets wrong as it is.
bool IsAwkwardProduct(const Graph& graph, const Node& node);
bool SpellOutProduct(Rewriter& graph, Node node);

}  // namespace octavo::tflite
