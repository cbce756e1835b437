#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "graph/graph.h"

// Where ONNX Runtime's default optimizer would make a node compute something else than its file
// says.
namespace octavo::onnx {

// On x86 without VNNI, its products of uint8 codes and int8 weights add each two neighbours along
// the depth in 16 bits. Tells whether some codes would saturate such a sum with these constant
// weights of a product, whose first operand has so many channels.
bool SaturatesPairs(const Node& product, const Value& weights, int64_t channels);

// It has kernels only for uint8 activations, and converts the int8 ones that have one reader. Tells
// whether that could go wrong: from opset 21 on the conversion can break the graph, and what it
// leaves saturates as the right operand of a product, or finds no kernel beside uint8 weights.
bool NeedsUnsignedActivations(const Graph& graph, int64_t opset);

// It takes a layer between DequantizeLinear and QuantizeLinear for an integer one, and rounds its
// float weights to int8 and its float bias to int32, whether they fit or not. It looks through
// nodes that only move, clamp or shift values to find those two.
struct Surroundings {
  // For each value.
  std::vector<bool> dequantized;
  std::vector<bool> quantized_later;
};
Surroundings FindSurroundings(const Graph& graph);

// Of one operand, this operator is a copy that the optimizer does not look through.
inline constexpr std::string_view kFence = "Sum";

}  // namespace octavo::onnx
