#include "ops/recurrent/recurrence.h"

#include <cmath>

#include "runtime/layers/row_product.h"
#include "runtime/steps/steps.h"

namespace octavo {
namespace {

namespace recurrence = ops::recurrence;

static_assert(recurrence::Arithmetic::kSumPadding == RowProduct::kSumPadding);

class PackedArithmetic : public recurrence::Arithmetic {
 public:
  PackedArithmetic(const Lowering& lowering, const Node& node) : kernels_(lowering.kernels()) {
    const int64_t cells = lowering.type(node.inputs[recurrence::kRecurrentWeights]).shape[1];
    for (const recurrence::Matrix& matrix :
         recurrence::MatricesOf(node.get<ops::Recurrence>(), cells)) {
      const Value& weights = lowering.value(node.inputs[matrix.weights]);
      const int64_t depth = weights.type.shape[1];
      const auto pack = [&](auto all) {
        products_.emplace_back(*lowering.packer(),
                               all.subspan(matrix.first * depth, matrix.rows * depth), depth);
      };
      const bool is_float = weights.type.dtype == DataType::kFloat32;
      is_float ? pack(weights.values<float>()) : pack(weights.values<int8_t>());
      largest_operands_.push_back(
          is_float ? 0 : recurrence::LargestOperandFor(weights.values<int8_t>(), depth));
    }
  }
  PackedArithmetic(PackedArithmetic&&) = default;

  void Multiply(size_t matrix, const float* operands, int64_t count, float* sums) const override {
    products_[matrix].Multiply(operands, count, sums);
  }
  void Multiply(size_t matrix, const int16_t* operands, int64_t count,
                int32_t* sums) const override {
    products_[matrix].Multiply(operands, count, sums);
  }
  int32_t LargestOperand(size_t matrix) const override { return largest_operands_[matrix]; }

  void Apply(const ops::GateCurve& curve, std::span<float> values) const override {
    using Kind = ops::GateCurve::Kind;
    if (curve.kind != Kind::kLogistic && curve.kind != Kind::kTanh)
      return Arithmetic::Apply(curve, values);
    kernels_.elementwise.unary_floats(
        curve.kind == Kind::kTanh ? kernels::UnaryOp::kTanh : kernels::UnaryOp::kLogistic,
        values.data(), std::ssize(values), -INFINITY, INFINITY, values.data());
  }

 private:
  const kernels::KernelSet& kernels_;
  std::vector<RowProduct> products_;
  std::vector<int32_t> largest_operands_;
};

class RecurrenceTask : public Task {
 public:
  RecurrenceTask(const Workspace& workspace, const Node& node, const PackedArithmetic& arithmetic)
      : node_(node), arithmetic_(arithmetic) {
    const Shape& sequence = workspace.shape(node.inputs[recurrence::kSequence]);
    const TensorType& recurrent = workspace.type(node.inputs[recurrence::kRecurrentWeights]);
    kernel = recurrent.dtype == DataType::kFloat32 ? "float product" : "word product";
    multiply_adds =
        sequence[0] * sequence[1] * recurrent.shape[0] * (sequence[2] + recurrent.shape[1]);
  }

  void Run(Workspace& workspace) override {
    recurrence::Run(node_.get<ops::Recurrence>(), MakeCall(node_, workspace), arithmetic_);
  }

 private:
  const Node& node_;
  const PackedArithmetic& arithmetic_;
};

class RecurrenceStep : public Step {
 public:
  RecurrenceStep(const Node& layer, const PackedArithmetic& arithmetic) : arithmetic_(arithmetic) {
    for (size_t slot = 0; slot < layer.inputs.size(); ++slot) {
      if (layer.has_input(slot) && !HasOperand(layer.op->storable_operands, slot))
        inputs.push_back(layer.inputs[slot]);
    }
  }

  std::unique_ptr<Task> Reshape(const Workspace& workspace) const override {
    return std::make_unique<RecurrenceTask>(workspace, *node, arithmetic_);
  }

 private:
  const PackedArithmetic& arithmetic_;
};

}  // namespace

std::unique_ptr<Step> LowerRecurrence(const Lowering& lowering, const Node& node) {
  const std::vector weights = {&lowering.value(node.inputs[recurrence::kInputWeights]),
                               &lowering.value(node.inputs[recurrence::kRecurrentWeights])};
  if (!weights[0]->is_constant() || !weights[1]->is_constant()) return nullptr;
  const auto& layer = node.get<ops::Recurrence>();
  const Packer& packer = *lowering.packer();
  return std::make_unique<RecurrenceStep>(
      node, packer.Shared(Packing::kRecurrence, weights, {packer.ordered(), layer.resets_product},
                          [&] { return PackedArithmetic(lowering, node); }));
}

}  // namespace octavo
