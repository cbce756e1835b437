#include <array>
#include <limits>

#include "formats/onnx/read/importer.h"
#include "formats/onnx/read/steps.h"
#include "ops/elementwise/binary.h"
#include "ops/elementwise/curve.h"
#include "ops/elementwise/unary.h"
#include "ops/movement/reshape.h"
#include "ops/movement/slice.h"
#include "ops/reduction/ranking.h"
#include "ops/reduction/reduction.h"

namespace octavo::onnx {
namespace {

// Reduces along the node's axes.
ValueId Reduced(Importer& node, const OpDef& op, ValueId input, bool keep_dims) {
  ValueId axes = node.ListOperand("axes", 1);
  if (node.attributes().Flag("noop_with_empty_axes")) {
    if (axes == kAbsent) axes = node.Axes({});
  } else if (axes == kAbsent || LengthOf(node, axes) == 0) {
    if (!node.HasRank(input) && !keep_dims) input = FlattenedFrom(node, input, 0);
    axes = AxesFrom(node, input, 0);
  }
  if (node.value(axes).is_constant() && node.HasRank(input))
    axes = CastTo(node, AxesFromFront(node, axes, node.RankOf(input)), DataType::kInt32);
  const ValueId result = node.Step(op, ops::Reduction{keep_dims}, {input, axes});
  if (node.HasRank(result) || !node.HasRank(input) || (!keep_dims && !node.HasFixedShape(axes)))
    return result;
  // ONNX lists no axis twice.
  return node.WithRank(result, node.RankOf(input) - (keep_dims ? 0 : LengthOf(node, axes)));
}

ValueId Reduced(Importer& node, const OpDef& op, ValueId input) {
  return Reduced(node, op, input, node.attributes().Flag("keepdims", true));
}

template <const OpDef& kOp>
void MapReduction(Importer& node) {
  node.Finish(Reduced(node, kOp, node.Input(0)));
}

void MapExtremeReduction(Importer& node, const OpDef& op, const OpDef& on_bool) {
  const ValueId input = node.Input(0);
  node.Finish(Reduced(node, node.TypeOf(input) == DataType::kBool ? on_bool : op, input));
}

ValueId SumOfSquares(Importer& node) {
  return Reduced(node, ops::kSum, Times(node, node.Input(0), node.Input(0)));
}

void MapLogSumExp(Importer& node) {
  // Each exponent is taken from its largest, so that none overflows. That one may be infinite.
  const auto largest = [&](ValueId peaks) {
    const float limit = std::numeric_limits<float>::max();
    return node.Apply(ops::kMinimum,
                      {node.Apply(ops::kMaximum, {peaks, ScalarLike(node, peaks, -limit)}),
                       ScalarLike(node, peaks, limit)});
  };
  const ValueId input = node.Input(0);
  const ValueId shifted = Minus(node, input, largest(Reduced(node, ops::kReduceMax, input, true)));
  const ValueId logarithm =
      node.Apply(ops::kLog, {Reduced(node, ops::kSum, node.Apply(ops::kExp, {shifted}))});
  node.Finish(Plus(node, logarithm, largest(Reduced(node, ops::kReduceMax, input))));
}

template <const OpDef& kOp>
void MapArgExtreme(Importer& node) {
  const ValueId input = node.Input(0);
  const int axis = node.Axis(input, 0);
  const ValueId along = node.Axes({axis});
  const bool prefers_last = node.attributes().Flag("select_last_index");
  ValueId index =
      node.Apply(kOp, {prefers_last ? node.Apply(ops::kReverseV2, {input, along}) : input, along},
                 DataType::kInt64);
  if (prefers_last)
    index = Minus(node, Minus(node, SizeOfAxis(node, input, axis), node.Integer(1)), index);
  node.Finish(node.attributes().Flag("keepdims", true)
                  ? node.Apply(ops::kExpandDims, {index, along})
                  : index);
}

void MapTopK(Importer& node) {
  const int axis = node.Axis(node.Input(0), -1);
  const bool largest = node.attributes().Flag("largest", true);
  const auto oriented = [&](ValueId values) {
    return largest ? values : node.Apply(ops::kNeg, {values});
  };
  node.attributes().Ignore("sorted");
  const ValueId count = node.attributes().Has("k") ? node.Integer(node.attributes().Integer("k"))
                                                   : WithLength(node, node.Input(1), 1);
  const ValueId rows = oriented(RowsAlong(node, node.Input(0), axis));
  const std::vector<ValueId> top = node.Steps(ops::kTopK, NoAttributes{}, {rows, count},
                                              {{node.TypeOf(rows)}, {DataType::kInt32}});
  node.Finish(FromRows(node, oriented(top[0]), node.Input(0), axis));
  node.Finish(CastTo(node, FromRows(node, top[1], node.Input(0), axis), DataType::kInt64));
}

void MapCumSum(Importer& node) {
  const ops::Cumsum cumsum{node.attributes().Flag("exclusive"), node.attributes().Flag("reverse")};
  node.Finish(node.Step(ops::kCumsum, cumsum, {node.Input(0), node.Input(1)}));
}

}  // namespace

std::span<const Mapping> ReductionMappings() {
  static constexpr auto kMappings = std::to_array<Mapping>({
      {"ArgMax", MapArgExtreme<ops::kArgMax>},
      {"ArgMin", MapArgExtreme<ops::kArgMin>},
      {"CumSum", MapCumSum},
      {"ReduceL1",
       [](Importer& node) {
         node.Finish(Reduced(node, ops::kSum, Magnitude(node, node.Input(0))));
       }},
      {"ReduceL2",
       [](Importer& node) { node.Finish(node.Apply(ops::kSqrt, {SumOfSquares(node)})); }},
      {"ReduceLogSum",
       [](Importer& node) {
         node.Finish(node.Apply(ops::kLog, {Reduced(node, ops::kSum, node.Input(0))}));
       }},
      {"ReduceLogSumExp", MapLogSumExp},
      {"ReduceMax",
       [](Importer& node) { MapExtremeReduction(node, ops::kReduceMax, ops::kReduceAny); }},
      {"ReduceMean", MapReduction<ops::kMean>},
      {"ReduceMin",
       [](Importer& node) { MapExtremeReduction(node, ops::kReduceMin, ops::kReduceAll); }},
      {"ReduceProd", MapReduction<ops::kReduceProd>},
      {"ReduceSum", MapReduction<ops::kSum>},
      {"ReduceSumSquare", [](Importer& node) { node.Finish(SumOfSquares(node)); }},
      {"TopK", MapTopK},
  });
  return kMappings;
}

}  // namespace octavo::onnx
