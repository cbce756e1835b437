#include <array>
#include <utility>

#include "base/error.h"
#include "formats/onnx/importer.h"
#include "formats/onnx/steps.h"
#include "ops/batch_matmul.h"
#include "ops/fully_connected.h"
#include "ops/reshape.h"

namespace octavo::onnx {
namespace {

ValueId MatrixInput(const Importer& node, size_t index) {
  const ValueId input = node.Input(index);
  if (node.TypeOf(input) != DataType::kFloat32)
    Refuse("tensors of type " + ToString(node.StoredTypeOf(input)));
  if (node.RankOf(input) == 0) Fail("input {} is a scalar, but must have an axis", index);
  return input;
}

// Says so in the file's terms, before the weights are transposed.
void CheckDepths(const Importer& node, int left_axis, int right_axis) {
  const Shape left = node.ShapeOf(node.Input(0));
  const Shape right = node.ShapeOf(node.Input(1));
  if (node.HasFixedShape(node.Input(0)) && node.HasFixedShape(node.Input(1)) &&
      left[left_axis] != right[right_axis]) {
    Fail("shapes {} and {} do not multiply: the axes to sum over have sizes {} and {}",
         octavo::ToString(left), octavo::ToString(right), left[left_axis], right[right_axis]);
  }
}

void MapMatMul(Importer& node) {
  ValueId left = MatrixInput(node, 0);
  ValueId right = MatrixInput(node, 1);
  if (node.RankOf(right) == 2 && node.IsWeight(right)) {
    CheckDepths(node, node.RankOf(left) - 1, 0);
    return node.Finish(node.Step(ops::kFullyConnected, ops::FullyConnected{.keep_dims = true},
                                 {left, node.Transposed(right, {1, 0}), kAbsent}));
  }
  // A vector is a row on the left and a column on the right, and then loses that axis again.
  ops::Squeeze added;
  if (node.RankOf(left) == 1) {
    left = node.Transposed(left, {Importer::kNewAxis, 0});
    added.axes.push_back(-2);
  }
  if (node.RankOf(right) == 1) {
    right = WithTrailingAxes(node, right, 1);
    added.axes.push_back(-1);
  }
  const ValueId product = node.Step(ops::kBatchMatMul, ops::BatchMatMul{}, {left, right});
  node.Finish(added.axes.empty() ? product : node.Step(ops::kSqueeze, added, {product}));
}

void MapGemm(Importer& node) {
  const Attributes& attributes = node.attributes();
  const ValueId left = MatrixInput(node, 0);
  const ValueId right = MatrixInput(node, 1);
  if (node.RankOf(left) != 2 || node.RankOf(right) != 2) {
    Fail("the inputs have ranks {} and {}, but must be matrices", node.RankOf(left),
         node.RankOf(right));
  }
  const ops::BatchMatMul form{attributes.Flag("transA"), attributes.Flag("transB")};
  CheckDepths(node, form.transpose_left ? 0 : 1, form.transpose_right ? 1 : 0);
  const float alpha = attributes.Float("alpha", 1);
  const float beta = attributes.Float("beta", 1);
  ValueId addend = node.Has(2) && beta != 0 ? Scaled(node, node.Input(2), beta) : kAbsent;

  ValueId product = kAbsent;
  if (node.IsWeight(right)) {
    const ValueId weights = form.transpose_right ? right : node.Transposed(right, {1, 0});
    const int64_t channels = node.ShapeOf(weights)[0];
    ValueId bias = kAbsent;
    if (alpha == 1 && addend != kAbsent && node.IsWeight(addend) &&
        (node.ShapeOf(addend) == Shape{channels} || node.ShapeOf(addend) == Shape{1, channels})) {
      bias = FlattenedFrom(node, std::exchange(addend, kAbsent), 0);
    }
    const ValueId rows = form.transpose_left ? node.Transposed(left, {1, 0}) : left;
    product = node.Step(ops::kFullyConnected, ops::FullyConnected{.keep_dims = true},
                        {rows, weights, bias});
  } else {
    product = node.Step(ops::kBatchMatMul, form, {left, right});
  }
  product = Scaled(node, product, alpha);
  node.Finish(addend == kAbsent ? product : Plus(node, product, addend));
}

}  // namespace

std::span<const Mapping> MatrixMappings() {
  static constexpr auto kMappings = std::to_array<Mapping>({
      {"Gemm", MapGemm},
      {"MatMul", MapMatMul},
  });
  return kMappings;
}

}  // namespace octavo::onnx
