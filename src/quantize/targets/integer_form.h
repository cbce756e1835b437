#pragma once

#include <cstddef>
#include <span>

#include "graph/graph.h"
#include "octavo/quantize.h"
#include "ops/op.h"
#include "quantize/plan/encoding.h"
#include "quantize/targets/target.h"

// What the .tflite format, LiteRT and its default XNNPACK delegate ask of an integer node.
namespace octavo::quantize {

DataType ToDataType(ActivationType type);

// The type that a float node can compute in: `wanted`, or int8 in place of uint8, which converts
// exactly, or of int16 where the target allows no float. float32 if there is none.
DataType IntegerType(const TargetDescription& target, const Graph& graph, const Node& node,
                     DataType wanted);

// Whether this operand must have zero point 0 if it is an int8 constant.
bool NeedsSymmetricConstant(const Node& node, size_t slot);

bool HasFixedScale(ScaleRule rule);
Encoding FixedEncoding(ScaleRule rule, DataType type);

// Finer scales than these are refused. 0 where there is no limit.
double FinestOperandScale(const Node& node);
double FinestResultScale(const Node& node);

// The real value of one step of what a node rescales into its result, given the scales of its real
// operands. 0 for a node that does not rescale, such as a table.
double InternalStep(const Node& node, std::span<const double> operand_scales);

// No result's scale is more than this many times finer than that step. Kernels refuse factors
// from 128 or 256 up, and so fine a scale would add no information.
inline constexpr double kLargestMultiplier = 100;

// Clears the attributes that would give an int16 node narrow sums or only shifts.
void UseGeneralInt16Form(Node& node);

}  // namespace octavo::quantize
