#pragma once

#include <span>

#include "graph/graph.h"
#include "ops/call.h"

// Applies an operator's definition to a node, under that node's rounding rule.
namespace octavo {

// Whether a tensor is int8, uint8 or int16, and has a scale.
bool IsScaled(const TensorType& type);

// Whether a node stands for dequantizing its operands, computing in float32 and quantizing. With
// Rounding::kHalfEven all nodes on quantized tensors do, but for products, conversions, and those
// that only move values between tensors of one scale.
bool ComputesInFloat(const Graph& graph, const Node& node);

// Checks the node, and sets the shapes of its results.
void InferNode(Graph& graph, const Node& node);

// For a node that InferNode accepted. Not to be called if every result is empty.
void RunReference(const Node& node, std::span<const Operand> operands,
                  std::span<const Result> results, ScratchPool& scratch);

}  // namespace octavo
