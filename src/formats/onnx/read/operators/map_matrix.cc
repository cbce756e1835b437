#include <array>

#include "base/error.h"
#include "formats/onnx/read/importer.h"
#include "formats/onnx/read/steps.h"
#include "ops/blocks/block_product.h"
#include "ops/elementwise/conversion.h"
#include "ops/layers/batch_matmul.h"
#include "ops/layers/fully_connected.h"
#include "ops/layers/integer_matmul.h"
#include "ops/movement/repeat.h"
#include "ops/movement/reshape.h"
#include "ops/movement/shape.h"
#include "ops/movement/transpose.h"

namespace octavo::onnx {
namespace {

ValueId MatrixInput(const Importer& node, size_t index) {
  const ValueId input = node.Input(index);
  if (node.TypeOf(input) != DataType::kFloat32)
    Refuse("tensors of type " + ToString(node.StoredTypeOf(input)));
  if (node.facts().rank(input) == 0) Fail("input {} is a scalar, but must have an axis", index);
  return input;
}

ValueId WithAddend(Importer& node, ValueId product, ValueId addend) {
  return addend == kAbsent ? product : Plus(node, product, addend);
}

// Either may turn out to be a vector, which is why `rows` and `columns` have one entry or none.
ValueId ProductOfOpenRank(Importer& node, ValueId left, ValueId right) {
  const ValueId rows = SizesBetween(node, left, -2, -1);
  const ValueId later = SizesBetween(node, right, 1);
  const ValueId columns = Sublist(node, later, -1);
  left = Reshaped(node, left,
                  Join(node, {SizesBetween(node, left, 0, -2), ProductOf(node, rows, true),
                              SizesOf(node, left, {-1})}));
  right = Reshaped(node, right,
                   Join(node, {SizesOf(node, right, {0}), Sublist(node, later, 0, -1),
                               ProductOf(node, columns, true)}));
  const ValueId product = node.Step(ops::kBatchMatMul, ops::BatchMatMul{}, {left, right});
  return Reshaped(node, product, Join(node, {SizesBetween(node, product, 0, -2), rows, columns}));
}

// Blocks down the columns are read as those along the rows of a transpose.
bool IsDequantized(const Importer& node, ValueId weights) {
  const Node* source = node.Producer(weights);
  if (source != nullptr && source->op == &ops::kTranspose) {
    source = node.Producer(source->inputs[0]);
    return source != nullptr && source->op == &ops::kBlockLookup;
  }
  return source != nullptr && source->op == &ops::kDequantize;
}

// left * right + addend, where `right` may be stored transposed and `addend` may be kAbsent.
ValueId MatrixProduct(Importer& node, ValueId left, ValueId right, bool transposed,
                      ValueId addend) {
  const Shape matrix = node.value(right).type.shape;
  if (node.IsWeight(right) && matrix.rank() == 2 && matrix.count() > 0) {
    const int64_t channels = matrix[transposed ? 0 : 1];
    if (node.HasRank(left) &&
        Same(node.Dimensions(left).back(), matrix.count() / channels).never()) {
      Fail("rows of shape {} do not fit weights of shape {}", octavo::ToString(node.ShapeOf(left)),
           octavo::ToString(matrix));
    }
    const bool is_bias =
        addend != kAbsent && node.IsWeight(addend) &&
        (node.ShapeOf(addend) == Shape{channels} || node.ShapeOf(addend) == Shape{1, channels});
    const ValueId weights = transposed ? right : node.Transposed(right, {1, 0});
    // Just where ONNX Runtime does so by default.
    const bool rounds_rows = !transposed && IsDequantized(node, right);
    const ValueId product = node.Step(
        ops::kFullyConnected, ops::FullyConnected{.keep_dims = true, .rounds_rows = rounds_rows},
        {left, weights, is_bias ? FlattenedFrom(node, addend, 0) : kAbsent});
    return is_bias ? product : WithAddend(node, product, addend);
  }
  if (!node.HasRank(left) || !node.HasRank(right)) return ProductOfOpenRank(node, left, right);
  // A vector is a row on the left and a column on the right, and then loses that axis again.
  ops::Squeeze added;
  if (node.RankOf(left) == 1) {
    left = node.Transposed(left, {Importer::kNewAxis, 0});
    added.axes.push_back(-2);
  }
  if (matrix.rank() == 1) {
    right = WithTrailingAxes(node, right, 1);
    added.axes.push_back(-1);
  }
  const ValueId product =
      node.Step(ops::kBatchMatMul, ops::BatchMatMul{.transpose_right = transposed}, {left, right});
  return WithAddend(node, added.axes.empty() ? product : node.Step(ops::kSqueeze, added, {product}),
                    addend);
}

// As one stack of matrices on each side.
ValueId IntegerProduct(Importer& node, ValueId left, ValueId right) {
  if (node.RankOf(left) < 1 || node.RankOf(right) < 1)
    Fail("an input is a scalar, but must have an axis");
  const ValueId rows = SizesBetween(node, left, -2, -1);
  const ValueId columns = Sublist(node, SizesBetween(node, right, 1), -1);
  if (node.RankOf(left) == 1) left = node.Transposed(left, {Importer::kNewAxis, 0});
  if (node.RankOf(right) == 1) right = WithTrailingAxes(node, right, 1);
  const ValueId batch = node.Apply(
      ops::kBroadcastArgs, {SizesBetween(node, left, 0, -2), SizesBetween(node, right, 0, -2)});
  const auto stack = [&](ValueId id) {
    const ValueId matrix = SizesBetween(node, id, -2);
    return Reshaped(node, node.Apply(ops::kBroadcastTo, {id, Join(node, {batch, matrix})}),
                    Join(node, {ProductOf(node, batch, true), matrix}));
  };
  return Reshaped(node, node.Apply(ops::kIntegerMatMul, {stack(left), stack(right)}),
                  Join(node, {batch, rows, columns}));
}

void MapMatMul(Importer& node) {
  if (kIndices.contains(node.TypeOf(node.Input(0))))
    return node.Finish(IntegerProduct(node, node.Input(0), node.Input(1)));
  node.Finish(MatrixProduct(node, MatrixInput(node, 0), MatrixInput(node, 1), false, kAbsent));
}

void MapGemm(Importer& node) {
  const Attributes& attributes = node.attributes();
  // ONNX Runtime takes a vector on the left too.
  node.SetInput(0, node.WithRank(node.Input(0), 2));
  node.InputOfRank(1, 2);
  ValueId left = MatrixInput(node, 0);
  const ValueId right = MatrixInput(node, 1);
  const int last = node.RankOf(left) - 1;
  if (attributes.Flag("transA") && last > 0) left = MovedAxis(node, left, last, last - 1);
  const float alpha = attributes.Float("alpha", 1);
  const float beta = attributes.Float("beta", 1);
  const bool transposed = attributes.Flag("transB");
  const ValueId addend = node.Has(2) && beta != 0 ? Scaled(node, node.Input(2), beta) : kAbsent;
  if (alpha == 1) return node.Finish(MatrixProduct(node, left, right, transposed, addend));
  node.Finish(WithAddend(
      node, Scaled(node, MatrixProduct(node, left, right, transposed, kAbsent), alpha), addend));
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
