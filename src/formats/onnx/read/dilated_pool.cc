#include "formats/onnx/read/dilated_pool.h"

#include <algorithm>
#include <utility>

#include "base/format.h"
#include "formats/onnx/read/steps.h"
#include "ops/elementwise/binary.h"
#include "ops/elementwise/logic.h"
#include "ops/movement/gather.h"

namespace octavo::onnx {
namespace {

// The windows along the height (axis 0) or the width (axis 1) of an image.
class DilatedWindows {
 public:
  DilatedWindows(GraphBuilder& graph, ValueId image, const ops::Pool& pool, int axis)
      : graph_(graph),
        axis_(axis),
        dilation_(pool.window.dilation[axis]),
        last_(Minus(graph, SizeOfAxis(graph, image, axis + 1), graph.Integer(1))) {
    if (constexpr int64_t kMostTaps = 256; std::ranges::max(pool.filter) > kMostTaps)
      Refuse(Format("such a pool with more than {} taps along an axis", kMostTaps));
    // A plain pool that reaches as far has as many windows.
    ops::Pool plain = pool;
    for (const int side : {0, 1})
      plain.filter[side] =
          (pool.filter[side] - 1) * std::exchange(plain.window.dilation[side], 1) + 1;
    starts_ = PositionsAlong(graph, graph.Step(ops::kMaxPool2D, plain, {image}), axis + 1);
    starts_ = Times(graph, starts_, graph.Integer(pool.window.stride[axis]));
    starts_ = Minus(graph, starts_, graph.Integer(pool.window.pad_before[axis]));
    const ValueId step = graph.Integer(dilation_);
    lowest_ = graph.Apply(ops::kFloorMod, {starts_, step});
    highest_ =
        Minus(graph, last_, graph.Apply(ops::kFloorMod, {Minus(graph, last_, starts_), step}));
  }

  // A tap that misses the image repeats its window's nearest one that does not. Padding with the
  // lowest float would serve a maximum too, but leave no range to quantize.
  ValueId Cells(ValueId image, int64_t tap) {
    ValueId sources = graph_.Apply(ops::kMaximum, {Sources(tap), lowest_});
    sources = graph_.Apply(ops::kMinimum, {sources, highest_});
    return graph_.Step(ops::kGather, ops::Gather{axis_ + 1}, {image, sources});
  }

  // Whether the tap lies on the image or within these margins. It broadcasts against Cells.
  ValueId Within(int64_t tap, int64_t before, int64_t after) {
    const ValueId sources = WithTrailingAxes(graph_, Sources(tap), 2 - axis_);
    const ValueId begun =
        graph_.Apply(ops::kGreaterEqual, {sources, graph_.Integer(-before)}, DataType::kBool);
    const ValueId end = Plus(graph_, last_, graph_.Integer(after));
    return graph_.Apply(ops::kLogicalAnd,
                        {begun, graph_.Apply(ops::kLessEqual, {sources, end}, DataType::kBool)});
  }

 private:
  ValueId Sources(int64_t tap) { return Plus(graph_, starts_, graph_.Integer(tap * dilation_)); }

  GraphBuilder& graph_;
  int axis_;
  int64_t dilation_;
  ValueId last_;
  // For each window: its first tap, and the outermost cells of the image in step with that.
  ValueId starts_ = kAbsent;
  ValueId lowest_ = kAbsent;
  ValueId highest_ = kAbsent;
};

}  // namespace

ValueId DilatedMaximum(GraphBuilder& graph, ValueId image, const ops::Pool& pool) {
  ValueId result = image;
  for (const int axis : {0, 1}) {
    DilatedWindows windows(graph, image, pool, axis);
    ValueId largest = windows.Cells(result, 0);
    for (int64_t tap = 1; tap < pool.filter[axis]; ++tap)
      largest = graph.Apply(ops::kMaximum, {largest, windows.Cells(result, tap)});
    result = largest;
  }
  return result;
}

ValueId PlacesOfMaxima(GraphBuilder& graph, ValueId image, ValueId places, const ops::Pool& pool) {
  ValueId values = image;
  for (const int axis : {1, 0}) {
    DilatedWindows windows(graph, image, pool, axis);
    ValueId largest = windows.Cells(values, 0);
    ValueId best = windows.Cells(places, 0);
    for (int64_t tap = 1; tap < pool.filter[axis]; ++tap) {
      const ValueId cells = windows.Cells(values, tap);
      best = Choose(graph, ops::kGreater, cells, largest, windows.Cells(places, tap), best);
      largest = graph.Apply(ops::kMaximum, {largest, cells});
    }
    values = largest;
    places = best;
  }
  return places;
}

ValueId DilatedSum(GraphBuilder& graph, ValueId image, const ops::Pool& pool, Divisor divisor) {
  const bool counts_padding = divisor == Divisor::kWithPadding;
  const ValueId zero = graph.Float(0);
  ValueId result = image;
  for (const int axis : {0, 1}) {
    DilatedWindows windows(graph, image, pool, axis);
    const int64_t before = counts_padding ? pool.window.pad_before[axis] : 0;
    const int64_t after = counts_padding ? pool.window.pad_after[axis] : 0;
    ValueId sum = kAbsent;
    ValueId count = graph.Integer(0);
    for (int64_t tap = 0; tap < pool.filter[axis]; ++tap) {
      const ValueId cells =
          graph.Apply(ops::kSelectV2, {windows.Within(tap, 0, 0), windows.Cells(result, tap), zero},
                      graph.TypeOf(image));
      sum = tap == 0 ? cells : Plus(graph, sum, cells);
      count =
          Plus(graph, count, CastTo(graph, windows.Within(tap, before, after), DataType::kInt64));
    }
    result = divisor == Divisor::kNone ? sum
                                       : Over(graph, sum, CastTo(graph, count, DataType::kFloat32));
  }
  return result;
}

}  // namespace octavo::onnx
