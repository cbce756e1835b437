// ADD, SUB and MUL on quantized tensors.

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "ops/arithmetic.h"
#include "ops/evaluate.h"
#include "runtime/steps/flat.h"
#include "runtime/steps/stored.h"

namespace octavo {
namespace {

using kernels::BinaryOp;

// Checking a weighted sum takes as long as adding 100,000 elements the plain way.
constexpr int64_t kFewestForWeightedSum = 8192;

double RealValue(Multiplier multiplier) {
  return std::ldexp(multiplier.mantissa, multiplier.exponent - 31);
}

// The weighted sum closest to an 8-bit ADD or SUB, unless its factors are out of range.
std::optional<kernels::WeightedSum> Approximate(const kernels::QuantizedBinary& binary) {
  const double to_result = std::ldexp(RealValue(binary.result), binary.left_shift);
  const std::array factors = {
      RealValue(binary.first) * to_result,
      RealValue(binary.second) * to_result * (binary.op == BinaryOp::kSub ? -1 : 1)};
  int exponent = 0;
  std::frexp(std::max(factors[0], std::abs(factors[1])) * 1.001, &exponent);
  kernels::WeightedSum sum{.element = binary.element,
                           .zero_points = {binary.first_zero_point, binary.second_zero_point},
                           .shift = std::min(15 - exponent, 15),
                           .range = binary.range};
  if (sum.shift < 0) return std::nullopt;
  for (size_t i = 0; i < factors.size(); ++i) {
    const int64_t factor = std::llround(std::ldexp(factors[i], 15 + sum.shift));
    sum.coarse[i] = static_cast<int16_t>(factor >> 15);
    sum.fine[i] = static_cast<int16_t>(factor & 0x7fff);
  }
  // A half, and the half step by which the first of the two roundings lifts it.
  const double lift = std::ldexp(0.5, std::min(binary.result.exponent, -1));
  sum.offset = static_cast<int32_t>(std::ldexp(0.5 + lift, 15 + sum.shift));
  return sum;
}

bool AgreeOnAllPairs(const kernels::ElementwiseKernels& kernels,
                     const kernels::QuantizedBinary& binary, const kernels::WeightedSum& sum) {
  constexpr int kPairs = 4096;
  std::array<uint8_t, kPairs> a{};
  std::array<uint8_t, kPairs> b{};
  std::array<uint8_t, kPairs> exact{};
  std::array<uint8_t, kPairs> weighted{};
  std::iota(b.begin(), b.end(), 0);
  for (int value = 0; value < 256;) {
    for (int i = 0; i < kPairs; i += 256) std::fill_n(&a[i], 256, value++);
    kernels.binary_quantized(binary, a.data(), b.data(), kPairs, exact.data());
    kernels.weighted_sum(sum, a.data(), b.data(), kPairs, weighted.data());
    if (exact != weighted) return false;
  }
  return true;
}

std::optional<kernels::QuantizedBinary> Describe(const Lowering& lowering, const Node& node) {
  const auto& arithmetic = node.get<ops::Arithmetic>();
  const TensorType& a = lowering.type(node.inputs[0]);
  const TensorType& b = lowering.type(node.inputs[1]);
  const TensorType& output = lowering.type(node.outputs[0]);
  kernels::QuantizedBinary binary{
      .element = ElementOf(a.dtype),
      .first_zero_point = static_cast<int16_t>(a.quantization.zero_point()),
      .second_zero_point = static_cast<int16_t>(b.quantization.zero_point()),
      .range = RangeOf(output, StoredBounds(arithmetic.activation, output))};
  if (node.op == &ops::kMul) {
    binary.op = BinaryOp::kMul;
    binary.result = ops::ScaleProduct(a, b, output);
    if (!KernelsRescale(LargestStep(a) * LargestStep(b), binary.result)) return std::nullopt;
    return binary;
  }

  binary.op = node.op == &ops::kAdd ? BinaryOp::kAdd : BinaryOp::kSub;
  if (const auto shifts = PowerOfTwoShifts(arithmetic, a, b, output)) {
    // Doubling and then halving is exact, so only the shifts round.
    constexpr int32_t kHalf = 1 << 30;
    binary.left_shift = 1;
    binary.first = {kHalf, -shifts->first};
    binary.second = {kHalf, -shifts->second};
    binary.result = {kHalf, 1};
    return binary;
  }
  const ops::SumScaling scaling = ops::ScaleSum(a, b, output);
  binary.left_shift = scaling.left_shift;
  binary.first = scaling.first;
  binary.second = scaling.second;
  binary.result = scaling.sum;
  // Each operand is at least halved.
  const int64_t largest_sum = std::max(LargestStep(a), LargestStep(b)) << scaling.left_shift;
  if (!KernelsRescale(largest_sum, binary.result)) return std::nullopt;
  return binary;
}

std::optional<FlatOp> LowerHalfEven(const Lowering& lowering, const Node& node) {
  const TensorType& a = lowering.type(node.inputs[0]);
  const TensorType& b = lowering.type(node.inputs[1]);
  const TensorType& output = lowering.type(node.outputs[0]);
  // Larger scales could add infinities of both signs.
  const auto is_plain = [](const TensorType& type) {
    return kEightBit.contains(type.dtype) && !type.quantization.empty() &&
           type.quantization.scale() < 1e30F;
  };
  if (a.dtype != b.dtype || !is_plain(a) || !is_plain(b) || !is_plain(output)) return std::nullopt;
  const Bounds<float> real = RealBounds(node.get<ops::Arithmetic>().activation);
  const auto stored = [&](float bound) {
    return QuantizeValue(bound, output.quantization.scale(), output.quantization.zero_point(),
                         IntegerBounds(output.dtype), node.rounding);
  };
  kernels::BinaryInFloat binary{node.op == &ops::kMul, ScaleOf(a), ScaleOf(b),
                                output.quantization.scale(),
                                RangeOf(output, {stored(real.lowest), stored(real.highest)})};
  if (node.op == &ops::kSub) binary.second.scale = -binary.second.scale;
  return FlatOp{.apply = std::bind_front(lowering.kernels().elementwise.binary_in_float, binary),
                .operands = {node.inputs[0], node.inputs[1]},
                .nodes = {&node},
                .kernel = "quantized elementwise",
                .cost = 1};
}

}  // namespace

std::optional<FlatOp> LowerQuantizedBinary(const Lowering& lowering, const Node& node) {
  if (node.op != &ops::kAdd && node.op != &ops::kSub && node.op != &ops::kMul) return std::nullopt;
  const TensorType& output = lowering.type(node.outputs[0]);
  if (!kQuantized.contains(output.dtype)) return std::nullopt;
  if (ComputesInFloat(lowering.graph(), node)) return LowerHalfEven(lowering, node);
  const std::optional<kernels::QuantizedBinary> binary = Describe(lowering, node);
  if (!binary) return std::nullopt;

  const kernels::ElementwiseKernels& kernels = lowering.kernels().elementwise;
  FlatOp op{.operands = {node.inputs[0], node.inputs[1]}, .nodes = {&node}};
  const bool worth_checking = kEightBit.contains(output.dtype) && binary->op != BinaryOp::kMul &&
                              output.shape.count() >= kFewestForWeightedSum;
  const auto sum = worth_checking ? Approximate(*binary) : std::nullopt;
  if (sum && AgreeOnAllPairs(kernels, *binary, *sum)) {
    op.apply = std::bind_front(kernels.weighted_sum, *sum);
    op.kernel = "weighted sum";
    op.cost = 0.4;
  } else {
    op.apply = std::bind_front(kernels.binary_quantized, *binary);
    op.kernel = "quantized elementwise";
    op.cost = 1.5;
  }
  return op;
}

}  // namespace octavo
