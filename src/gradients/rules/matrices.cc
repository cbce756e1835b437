#include <algorithm>
#include <array>
#include <utility>
#include <vector>

#include "gradients/rules/rules.h"
#include "ops/elementwise/broadcast.h"
#include "ops/layers/batch_matmul.h"
#include "ops/movement/movement.h"

namespace octavo::gradients {
namespace {

// An operand or the result, with its rows and columns as the product uses them.
struct MatrixStack {
  int64_t rows = 0;
  int64_t columns = 0;
  // Its columns are stored one after the other.
  bool transposed = false;
  // Where its matrix starts, for each matrix of the result.
  std::vector<int64_t> starts;

  MatrixStack Transposed() const { return {columns, rows, !transposed, starts}; }
};

// sums += left * right, for each matrix of the stacks.
class StackProduct {
 public:
  // The kernel needs the rows of `right` and of `sums` contiguous. For `sums` that is had by
  // transposing the whole product, and for `right` by a copy.
  StackProduct(const MatrixStack& left, const MatrixStack& right, const MatrixStack& sums)
      : swapped_(sums.transposed),
        left_(swapped_ ? right.Transposed() : left),
        right_(swapped_ ? left.Transposed() : right),
        sum_starts_(sums.starts),
        left_rows_(SpacedOffsets(left_.rows, left_.transposed ? 1 : left_.columns)),
        left_steps_(SpacedOffsets(left_.columns, left_.transposed ? left_.rows : 1)),
        lines_(SpacedOffsets(std::max(left_.rows, right_.rows), right_.columns)) {}

  void Run(const kernels::TrainingKernels& kernels, const Frame& frame, const float* left,
           const float* right, float* sums) const {
    if (swapped_) std::swap(left, right);
    const auto turned = frame.Scratch<float>(right_.transposed ? right_.rows * right_.columns : 0);
    for (size_t index = 0; index < sum_starts_.size(); ++index) {
      const float* matrix = right + right_.starts[index];
      if (right_.transposed) {
        std::ranges::fill(turned, 0.0F);
        AddTransposed(std::exchange(matrix, turned.data()), right_.columns, right_.rows,
                      turned.data());
      }
      kernels.contract({left + left_.starts[index], left_rows_.data(), left_steps_.data(), matrix,
                        lines_.data(), sums + sum_starts_[index], lines_.data(), left_.rows,
                        left_.columns, right_.columns});
    }
  }

 private:
  bool swapped_;
  MatrixStack left_;
  MatrixStack right_;
  std::vector<int64_t> sum_starts_;
  std::vector<uint32_t> left_rows_;
  std::vector<uint32_t> left_steps_;
  // The rows of `right` and of `sums`.
  std::vector<uint32_t> lines_;
};

MatrixStack StackOf(const Shape& shape, bool transposed, const Shape& result) {
  const MatrixStack stored = {shape[shape.rank() - 2], shape.back()};
  MatrixStack stack = transposed ? stored.Transposed() : stored;
  const ops::Broadcast broadcast(ops::Axes(result, 0, result.rank() - 2),
                                 {ops::Axes(shape, 0, shape.rank() - 2)});
  broadcast.ForEachRun([&](const ops::Broadcast::Run& run) {
    for (int64_t i = 0; i < broadcast.run_length(); ++i) {
      stack.starts.push_back((run.operands[0] + i * broadcast.step(0)) * stack.rows *
                             stack.columns);
    }
  });
  return stack;
}

class MatrixMultiplication : public Operation {
 public:
  explicit MatrixMultiplication(const Site& site)
      : MatrixMultiplication(site, site.node.get<ops::BatchMatMul>(), site.output_shape()) {}

  void Forward(const Frame& frame) const override {
    std::ranges::fill(frame.Output().values<float>(), 0.0F);
    products_[0].Run(training(), frame, frame.In(0), frame.In(1), frame.Out());
  }

  void Backward(const Frame& frame) const override {
    if (float* sums = frame.InGradient(0)) {
      products_[1].Run(training(), frame, frame.OutGradient(), frame.In(1), sums);
    }
    if (float* sums = frame.InGradient(1)) {
      products_[2].Run(training(), frame, frame.In(0), frame.OutGradient(), sums);
    }
  }

 private:
  MatrixMultiplication(const Site& site, const ops::BatchMatMul& product, const Shape& shape)
      : Operation(site) {
    const MatrixStack left = StackOf(site.input_shape(0), product.transpose_left, shape);
    const MatrixStack right = StackOf(site.input_shape(1), product.transpose_right, shape);
    const MatrixStack result = StackOf(shape, false, shape);
    products_ = {{left, right, result},
                 {result, right.Transposed(), left},
                 {left.Transposed(), result, right}};
  }

  // For the result, and for the gradient of each operand.
  std::vector<StackProduct> products_;
};

constexpr std::array kMatrixRules = {Rule{&ops::kBatchMatMul, Make<MatrixMultiplication>}};

}  // namespace

std::span<const Rule> MatrixRules() { return kMatrixRules; }

}  // namespace octavo::gradients
