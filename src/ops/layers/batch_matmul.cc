#include "ops/layers/batch_matmul.h"

#include <span>

#include "base/error.h"
#include "ops/elementwise/broadcast.h"
#include "ops/layers/weighted.h"
#include "ops/movement/movement.h"

namespace octavo::ops {
namespace {

// An operand as matrices whose lines, the rows on the left and the columns on the right, are
// multiplied along their depth.
struct Matrices {
  Matrices(const Shape& shape, bool depth_is_last)
      : batch(Axes(shape, 0, shape.rank() - 2)),
        lines(shape[shape.rank() - (depth_is_last ? 2 : 1)]),
        depth(shape[shape.rank() - (depth_is_last ? 1 : 2)]),
        contiguous(depth_is_last) {}

  // The same values, with each line contiguous.
  template <class T>
  const T* Lines(const Call& call, std::span<const T> values) const {
    if (contiguous) return values.data();
    const auto turned = call.Scratch<T>(std::ssize(values));
    const T* next = values.data();
    for (size_t start = 0; start < values.size(); start += lines * depth) {
      for (int64_t level = 0; level < depth; ++level) {
        for (int64_t line = 0; line < lines; ++line) turned[start + line * depth + level] = *next++;
      }
    }
    return turned.data();
  }

  Shape batch;
  int64_t lines;
  int64_t depth;
  bool contiguous;
};

void Infer(const BatchMatMul& product, Inference& types) {
  if (types.input_count() > 2) Fail("it has {} inputs, but must have 2", types.input_count());
  Expect expect = {.types = kFloatOrQuantized, .scaled = true, .symmetric_int16 = true};
  const TensorType& a = types.Input(0, "first input", expect);
  expect.types = a.dtype | WeightTypesFor(a.dtype, types.rounding());
  const bool gives_reals = a.dtype != DataType::kFloat32 &&
                           types.rounding() == Rounding::kHalfEven &&
                           types.Declared().dtype == DataType::kFloat32;
  if (gives_reals) expect.types = kQuantized;
  const TensorType& b = types.Input(1, "second input", expect);
  Sizes left = types.sizes(0);
  Sizes right = types.sizes(1);
  if (left.size() < 2 || right.size() < 2) {
    Fail("the inputs have shapes {} and {}, but each must have at least two axes", ToString(left),
         ToString(right));
  }
  if (product.transpose_left) std::swap(left.end()[-2], left.back());
  if (product.transpose_right) std::swap(right.end()[-2], right.back());
  if (!types.Allows(Same(left.back(), right.end()[-2]))) {
    Fail("shapes {} and {} do not multiply: the axes to sum over have sizes {} and {}",
         ToString(types.sizes(0)), ToString(types.sizes(1)), ToString(left.back()),
         ToString(right.end()[-2]));
  }
  const Sizes result = Joined(BroadcastSizes(types, Axes(left, 0, std::ssize(left) - 2),
                                             Axes(right, 0, std::ssize(right) - 2)),
                              {left.end()[-2], right.back()});
  expect.types = ResultTypesFor(a.dtype, types.rounding());
  const TensorType& output = types.Declared(0, expect);
  types.SetOutput(0, output.dtype, result);
  if (a.dtype != DataType::kFloat32) {
    CheckMultipliers(MatrixStage({a, b, output, types.rounding()}, Activation::kNone, false));
  }
}

template <class Layer>
void Multiply(const BatchMatMul& product, const Call& call, Layer& layer) {
  const Matrices left(call.Input(0).shape(), !product.transpose_left);
  const Matrices right(call.Input(1).shape(), product.transpose_right);
  const auto* rows = left.Lines(call, layer.input);
  const auto* columns = right.Lines(call, layer.weights);
  const int64_t depth = left.depth;

  const auto multiply = [&](int64_t left_matrix, int64_t right_matrix) {
    for (int64_t line = 0; line < left.lines; ++line) {
      const auto* row = rows + (left_matrix * left.lines + line) * depth;
      const auto* column = columns + right_matrix * right.lines * depth;
      for (int64_t channel = 0; channel < right.lines; ++channel, column += depth) {
        layer.Add(channel, row, column, depth);
      }
      layer.Emit();
    }
  };
  const Broadcast batches(BroadcastShape(left.batch, right.batch), {left.batch, right.batch});
  batches.ForEachRun([&](const Broadcast::Run& run) {
    for (int64_t i = 0; i < batches.run_length(); ++i) {
      multiply(run.operands[0] + i * batches.step(0), run.operands[1] + i * batches.step(1));
    }
  });
}

void Reference(const BatchMatMul& product, const Call& call) {
  WithLayer(call, MatrixStage, Activation::kNone, /*int32_sums=*/false,
            Matrices(call.Input(0).shape(), !product.transpose_left).depth,
            [&](auto& layer) { Multiply(product, call, layer); });
}

}  // namespace

constexpr OpDef kBatchMatMul =
    DefineOp<BatchMatMul, Infer, Reference>(
        {.name = "BATCH_MATMUL",
         .types = kFloatOrQuantized,
         .scales = ScaleRule::kCalibrated,
         .notes = "With float32 or int16 on the left, the right may be int8."})
        .With(Family::kProduct, Rescaling::kProduct);

}  // namespace octavo::ops
