#include "ops/layers/integer_matmul.h"

#include <algorithm>
#include <functional>

#include "base/error.h"
#include "base/interruption.h"
#include "numerics/wrapping.h"

namespace octavo::ops {
namespace {

void InferIntegerMatMul(const NoAttributes& /*attributes*/, Inference& types) {
  const DataType dtype = types.Input(0, "left operand", {3, kIndices}).dtype;
  const Sizes left = types.InputSizes(0, "left operand", {.rank = 3});
  const Sizes right = types.InputSizes(1, "right operand", {3, dtype});
  if (!types.Allows(Same(left[0], right[0]) & Same(left[2], right[1])))
    Fail("matrices of shapes {} and {} have no product", ToString(left), ToString(right));
  types.SetOutput(0, dtype, {left[0], left[1], right[2]});
}

void IntegerMatMulReference(const NoAttributes& /*attributes*/, const Call& call) {
  const Shape& left = call.Input(0).shape();
  const int64_t width = call.Output().shape()[2];
  Dispatch<kIndices>(call.Output().dtype(), [&]<class T>() {
    const std::span<T> results = call.Output().values<T>();
    std::ranges::fill(results, 0);
    for (int64_t row = 0; row < left[0] * left[1]; ++row) {
      Interruption::Check();
      T* sums = &results[row * width];
      for (int64_t step = 0; step < left[2]; ++step) {
        const T factor = call.Input(0).values<T>()[row * left[2] + step];
        const T* terms = &call.Input(1).values<T>()[(row / left[1] * left[2] + step) * width];
        for (int64_t i = 0; i < width; ++i)
          sums[i] = Wrapping<std::plus<>>(sums[i], Wrapping<std::multiplies<>>(factor, terms[i]));
      }
    }
  });
}

}  // namespace

constexpr OpDef kIntegerMatMul = DefineOp<NoAttributes, InferIntegerMatMul, IntegerMatMulReference>(
    {.name = "INTEGER_MATMUL", .types = kIndices});

}  // namespace octavo::ops
