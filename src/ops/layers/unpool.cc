#include "ops/layers/unpool.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"

namespace octavo::ops {
namespace {

// These are the only windows that the operators' makers run.
Sizes CheckTiling(const Pool& pool, const Inference& types) {
  if (pool.window.stride != pool.filter || std::ranges::min(pool.filter) < 1)
    Fail("its strides must be the size of its window");
  return types.InputSizes(0, "image", {4, DataType::kFloat32});
}

void InferPoolWithPositions(const Pool& pool, Inference& types) {
  if (types.output_count() != 2) Fail("it has {} outputs, but must have 2", types.output_count());
  Sizes sizes = CheckTiling(pool, types);
  for (const int axis : {0, 1})
    sizes[axis + 1] = CountWindows(types, pool.window, axis, sizes[axis + 1], pool.filter[axis]);
  for (const size_t index : {0, 1}) types.SetOutput(index, DataType::kFloat32, sizes);
}

void PoolWithPositionsReference(const Pool& pool, const Call& call) {
  const Shape& shape = call.Input(0).shape();
  const PlacedWindow window = PlaceWindow(pool.window, shape, pool.filter[0], pool.filter[1]);
  const std::span<float> maxima = call.Output(0).values<float>();
  const std::span<float> positions = call.Output(1).values<float>();
  const Bounds<float> bounds = RealBounds(pool.activation);
  for (int64_t index = 0; index < std::ssize(maxima); ++index) {
    const int64_t pixel = index / shape[3];
    const int64_t line = pixel / window.columns.output;
    const int64_t top = window.rows.Source(line % window.rows.output, 0);
    const int64_t left = window.columns.Source(pixel % window.columns.output, 0);
    float largest = -INFINITY;
    positions[index] = 0;
    for (int64_t y = std::max<int64_t>(top, 0); y < std::min(top + pool.filter[0], shape[1]); ++y) {
      for (int64_t x = std::max<int64_t>(left, 0); x < std::min(left + pool.filter[1], shape[2]);
           ++x) {
        const int64_t source = (line / window.rows.output * shape[1] + y) * shape[2] + x;
        const float value = call.Input(0).values<float>()[source * shape[3] + index % shape[3]];
        if (!(value > largest)) continue;
        largest = value;
        positions[index] = static_cast<float>((y - top) * pool.filter[1] + x - left);
      }
    }
    maxima[index] = std::clamp(largest, bounds.lowest, bounds.highest);
  }
}

void InferUnpool(const Pool& pool, Inference& types) {
  Sizes sizes = CheckTiling(pool, types);
  if (!types.Allows(Same(types.InputSizes(1, "positions", {4, DataType::kFloat32}), sizes)))
    Fail("the positions must have the values' shape, {}", ToString(sizes));
  for (const int axis : {0, 1}) sizes[axis + 1] = sizes[axis + 1] * pool.filter[axis];
  types.SetOutput(0, DataType::kFloat32, sizes);
}

void UnpoolReference(const Pool& pool, const Call& call) {
  const Shape& shape = call.Input(0).shape();
  const std::span<float> results = call.Output().values<float>();
  const auto [height, width] = pool.filter;
  std::ranges::fill(results, 0.0F);
  for (int64_t index = 0; index < shape.count(); ++index) {
    const float position = call.Input(1).values<float>()[index];
    if (!(position >= 0 && position < static_cast<double>(height * width)))
      Fail("position {} is outside a window of {} cells", position, height * width);
    const auto cell = static_cast<int64_t>(position);
    const int64_t pixel = index / shape[3];
    const int64_t row = pixel / shape[2] * height + cell / width;
    const int64_t target = (row * shape[2] + pixel % shape[2]) * width + cell % width;
    results[target * shape[3] + index % shape[3]] = call.Input(0).values<float>()[index];
  }
}

}  // namespace

constexpr OpDef kMaxPoolWithPositions =
    DefineOp<Pool, InferPoolWithPositions, PoolWithPositionsReference>(
        {.name = "MaxPoolingWithArgmax2D",
         .types = DataType::kFloat32,
         .results = 0,
         .notes = "MediaPipe's. The strides are the window's size."});

constexpr OpDef kMaxUnpool = DefineOp<Pool, InferUnpool, UnpoolReference>(
    {.name = "MaxUnpooling2D", .types = DataType::kFloat32, .notes = kMaxPoolWithPositions.notes});

}  // namespace octavo::ops
