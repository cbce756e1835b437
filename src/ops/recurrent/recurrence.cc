#include "ops/recurrent/recurrence.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>

#include "base/arithmetic.h"
#include "base/error.h"
#include "numerics/functions.h"
#include "ops/layers/weighted.h"

namespace octavo::ops {
namespace recurrence {
namespace {

constexpr TypeSet kWeightTypes = DataType::kFloat32 | DataType::kInt8;

void RequireShape(const Inference& types, Slot slot, std::string_view role, TypeSet dtypes,
                  const Sizes& shape) {
  const Sizes given = types.InputSizes(slot, role,
                                       {.rank = static_cast<int>(shape.size()),
                                        .types = dtypes,
                                        .scaled = true,
                                        .per_channel = true});
  if (!types.Allows(Same(given, shape))) {
    Fail("the {} has shape {}, but must have {}", role, ToString(given), ToString(shape));
  }
  const Quantization& scales = types.Input(slot, role, {.per_channel = true}).quantization;
  if (scales.per_channel() && (scales.axis != 0 || !given[0].is(std::ssize(scales.scales))))
    Fail("the {} must have one scale, or one for each row", role);
  if (std::ranges::any_of(scales.zero_points, [](int32_t zero) { return zero != 0; }))
    Fail("the {} must have zero point 0", role);
}

void Infer(const Recurrence& layer, Inference& types) {
  constexpr DataType kReal = DataType::kFloat32;
  if (types.output_count() != layer.results())
    Fail("it has {} outputs, but must have {}", types.output_count(), layer.results());
  if (!(layer.sum_limit >= 0 && layer.cell_limit >= 0)) Fail("its clips must not be negative");
  const Sizes sequence = types.InputSizes(kSequence, "input", {.rank = 3, .types = kReal});
  const Size cells =
      types.InputSizes(kRecurrentWeights, "recurrent weights", {.rank = 2, .per_channel = true})[1];
  if (!types.Allows(AtMost(1, cells) & AtMost(1, sequence[2])))
    Fail("it has no cells or no inputs");
  const Size rows = cells * layer.gates();
  const Size& batch = sequence[layer.batch_first ? 0 : 1];
  RequireShape(types, kInputWeights, "input weights", kWeightTypes, {rows, sequence[2]});
  RequireShape(types, kRecurrentWeights, "recurrent weights", kWeightTypes, {rows, cells});
  const auto allow = [&](Slot slot, std::string_view role, DataType dtype, const Sizes& shape) {
    if (types.Has(slot)) RequireShape(types, slot, role, dtype, shape);
  };
  allow(kInputBias, "bias", kReal, {rows});
  allow(kRecurrentBias, "bias", kReal, {rows});
  allow(kLengths, "list of lengths", DataType::kInt32, {batch});
  allow(kFirstHidden, "initial state", kReal, {batch, cells});
  allow(kFirstCell, "initial cell", kReal, {batch, cells});
  allow(kPeepholes, "peephole weights", kReal, {cells * 3});
  types.SetOutput(0, kReal, {sequence[0], sequence[1], cells});
  for (size_t index = 1; index < layer.results(); ++index)
    types.SetOutput(index, kReal, {batch, cells});
}

class PlainArithmetic : public Arithmetic {
 public:
  PlainArithmetic(const Recurrence& layer, const Call& call)
      : call_(call), matrices_(MatricesOf(layer, call.Input(kRecurrentWeights).shape()[1])) {}

  void Multiply(size_t matrix, const float* operands, int64_t count, float* sums) const override {
    ForEachSum(matrix, operands, 1, count, sums, [](const float* a, const float* b, int64_t depth) {
      return FusedSum(0, a, b, depth);
    });
  }

  void Multiply(size_t matrix, const int16_t* operands, int64_t count,
                int32_t* sums) const override {
    ForEachSum<int8_t>(matrix, operands, kOperandPadding, count, sums,
                       [](const int8_t* a, const int16_t* b, int64_t depth) {
                         uint32_t sum = 0;
                         for (int64_t i = 0; i < depth; ++i) sum += a[i] * b[i];
                         return static_cast<int32_t>(sum);
                       });
  }

  int32_t LargestOperand(size_t matrix) const override {
    const Operand& weights = call_.Input(matrices_[matrix].weights);
    return LargestOperandFor(weights.values<int8_t>(), weights.shape()[1]);
  }

 private:
  template <class Weight = float, class In, class Out, class Dot>
  void ForEachSum(size_t index, const In* operands, int64_t padding, int64_t count, Out* sums,
                  const Dot& dot) const {
    const Matrix& matrix = matrices_[index];
    const Operand& weights = call_.Input(matrix.weights);
    const int64_t depth = weights.shape()[1];
    for (; count > 0; --count, operands += RoundUp(depth, padding)) {
      for (int64_t row = 0; row < matrix.rows; ++row)
        sums[row] = dot(&weights.values<Weight>()[(matrix.first + row) * depth], operands, depth);
      sums += RoundUp(matrix.rows, kSumPadding);
    }
  }

  const Call& call_;
  std::array<Matrix, 3> matrices_;
};

void Reference(const Recurrence& layer, const Call& call) {
  Run(layer, call, PlainArithmetic(layer, call));
}

}  // namespace

std::array<Matrix, 3> MatricesOf(const Recurrence& layer, int64_t cells) {
  const int64_t rows = layer.gates() * cells;
  const int64_t apart = layer.cell == Recurrence::Cell::kGru && !layer.resets_product ? cells : 0;
  return {{{kInputWeights, 0, rows},
           {kRecurrentWeights, 0, rows - apart},
           {kRecurrentWeights, rows - apart, apart}}};
}

void Arithmetic::Apply(const GateCurve& curve, std::span<float> values) const {
  for (float& value : values) value = curve(value);
}

int32_t LargestOperandFor(std::span<const int8_t> weights, int64_t depth) {
  int64_t largest = 1;
  for (; !weights.empty(); weights = weights.subspan(depth)) {
    int64_t sum = 0;
    for (const int8_t weight : weights.first(depth)) sum += std::abs(weight);
    largest = std::max(largest, sum);
  }
  return static_cast<int32_t>(std::clamp<int64_t>(INT32_MAX / largest, 1, INT16_MAX));
}

}  // namespace recurrence

float GateCurve::operator()(float x) const {
  switch (kind) {
    case Kind::kLogistic:
      return lanes::Logistic(x);
    case Kind::kTanh:
      return lanes::Tanh(x);
    case Kind::kRelu:
      return x < 0 ? 0 : x;
    case Kind::kAffine:
      return alpha * x + beta;
    case Kind::kLeakyRelu:
      return x < 0 ? alpha * x : x;
    case Kind::kThresholdedRelu:
      return x > alpha ? x : 0;
    case Kind::kScaledTanh:
      return alpha * lanes::Tanh(beta * x);
    case Kind::kHardSigmoid:
      return std::clamp(alpha * x + beta, 0.0F, 1.0F);
    case Kind::kElu:
      return x < 0 ? alpha * lanes::Elu(x) : x;
    case Kind::kSoftsign:
      return x / (1 + std::abs(x));
    case Kind::kSoftplus:
      break;
  }
  return lanes::Softplus(x);
}

constexpr OpDef kRecurrence = DefineOp<Recurrence, recurrence::Infer, recurrence::Reference>(
    {.name = "RECURRENCE",
     .types = DataType::kFloat32,
     .storable_operands = Operands(recurrence::kInputWeights, recurrence::kRecurrentWeights),
     .results = 0});

}  // namespace octavo::ops
