#include <array>

#include "base/error.h"
#include "formats/onnx/read/importer.h"
#include "formats/onnx/read/steps.h"
#include "ops/elementwise/curve.h"
#include "ops/elementwise/logic.h"
#include "ops/reduction/normalization.h"
#include "ops/reduction/ranking.h"
#include "ops/reduction/reduction.h"
#include "ops/reduction/softmax.h"

namespace octavo::onnx {
namespace {

float EpsilonOf(const Importer& node) {
  // The type to compute in, which is always float32.
  node.attributes().Ignore("stash_type");
  return node.attributes().Float("epsilon", 1e-5F);
}

ValueId InputWithChannels(const Importer& node) {
  const ValueId input = node.Input(0);
  if (node.HasRank(input) && node.RankOf(input) < 2) {
    Fail("the input has rank {}, but must have an axis of channels", node.RankOf(input));
  }
  return input;
}

// Applies `work` to a tensor [N, C, ...]. If its rank is open, `work` sees the other axes as one.
ValueId ByChannel(Importer& node, ValueId x, FunctionRef<ValueId(ValueId)> work) {
  if (node.HasRank(x)) return work(x);
  const ValueId sizes =
      Join(node, {SizesOf(node, x, {0, 1}), ProductOf(node, SizesBetween(node, x, 2), true)});
  const ValueId result = work(Reshaped(node, x, sizes));
  return Reshaped(node, result, SizesOf(node, x));
}

ValueId MeanFrom(Importer& node, ValueId x, int first) {
  return node.Step(ops::kMean, ops::Reduction{true}, {x, AxesFrom(node, x, first)});
}

// 1 / sqrt(mean(x * x) + epsilon), over the axes from `first` on.
ValueId InverseSpread(Importer& node, ValueId x, int first) {
  const ValueId mean_square = MeanFrom(node, Times(node, x, x), first);
  return node.Apply(ops::kRsqrt, {Plus(node, mean_square, node.Float(EpsilonOf(node)))});
}

// x * input 1 + input 2, with so many axes after theirs.
ValueId ScaledAndShifted(Importer& node, ValueId x, int trailing_axes) {
  x = Times(node, x, WithTrailingAxes(node, node.Input(1), trailing_axes));
  return node.Has(2) ? Plus(node, x, WithTrailingAxes(node, node.Input(2), trailing_axes)) : x;
}

void MapBatchNormalization(Importer& node) {
  const Attributes& attributes = node.attributes();
  // Old opsets tell training by the outputs for the statistics.
  if (attributes.Flag("training_mode") || node.Wants(1) || node.Wants(2)) {
    Refuse("attribute \"training_mode\". Export the model after calling eval()");
  }
  if (!attributes.Flag("spatial", true)) Refuse("attribute \"spatial\" of 0");
  attributes.Ignore("momentum");
  node.Finish(ByChannel(node, InputWithChannels(node), [&](ValueId x) {
    const int rank = node.RankOf(x);
    const ValueId rows = rank == 3 ? ChannelsLast(node, x) : MovedAxis(node, x, 1, rank - 1);
    const ValueId result =
        node.Step(ops::kBatchNorm, ops::Normalization{EpsilonOf(node)},
                  {rows, node.Input(1), node.Input(2), node.Input(3), node.Input(4)});
    return ChannelsFirst(node, result, rank);
  }));
}

void MapLayerNormalization(Importer& node) {
  const ValueId x = node.Input(0);
  const int axis = node.Axis(x, -1);
  const auto fits_rows = [&](size_t index) {
    return !node.Has(index) ||
           (node.facts().rank(node.Input(index)) == 1 && node.ShapeOf(node.Input(index))[0] > 1);
  };
  if (axis == AxisOf(node, x, -1) && fits_rows(1) && fits_rows(2)) {
    node.Finish(node.Step(ops::kLayerNorm, ops::Normalization{EpsilonOf(node)},
                          {x, node.Input(1), node.OptionalInput(2)}));
  } else {
    const ValueId rows = node.Step(ops::kLayerNorm, ops::Normalization{EpsilonOf(node)},
                                   {FlattenedFrom(node, x, axis)});
    node.Finish(ScaledAndShifted(node, Reshaped(node, rows, SizesOf(node, x)), 0));
  }
  if (!node.Wants(1) && !node.Wants(2)) return;
  const ValueId mean = MeanFrom(node, x, axis);
  node.Finish(mean);
  node.Finish(InverseSpread(node, Minus(node, x, mean), axis));
}

void MapRmsNormalization(Importer& node) {
  const ValueId x = node.Input(0);
  node.Finish(ScaledAndShifted(node, Times(node, x, InverseSpread(node, x, node.Axis(x, -1))), 0));
}

// Spelled out, so that it runs in either layout.
void MapInstanceNormalization(Importer& node) {
  node.Finish(ByChannel(node, InputWithChannels(node), [&](ValueId x) {
    const ValueId centered = Minus(node, x, MeanFrom(node, x, 2));
    return ScaledAndShifted(node, Times(node, centered, InverseSpread(node, centered, 2)),
                            node.RankOf(x) - 2);
  }));
}

void MapGroupNormalization(Importer& node) {
  const ValueId x = InputWithChannels(node);
  const int64_t groups = node.attributes().Integer("num_groups");
  if (groups < 1 || (node.HasRank(x) && Divides(groups, node.Dimensions(x)[1]).never())) {
    Fail("the channels of shape {} do not divide into {} groups",
         octavo::ToString(node.value(x).type.shape), groups);
  }
  ValueId rows =
      Reshaped(node, x, Join(node, {SizesOf(node, x, {0}), node.Integers({groups, -1})}));
  rows = node.Step(ops::kLayerNorm, ops::Normalization{EpsilonOf(node)}, {rows});
  // At first there was a scale for each group, and not for each channel.
  if (node.opset() < 21)
    return node.Finish(Reshaped(node, ScaledAndShifted(node, rows, 1), SizesOf(node, x)));
  node.Finish(ByChannel(node, Reshaped(node, rows, SizesOf(node, x)), [&](ValueId normal) {
    return ScaledAndShifted(node, normal, node.RankOf(normal) - 2);
  }));
}

void MapLpNormalization(Importer& node) {
  const ValueId x = node.Input(0);
  const int64_t order = node.attributes().Integer("p", 2);
  if (order != 1 && order != 2) Fail("attribute \"p\" is {}, but must be 1 or 2", order);
  const ValueId terms = order == 1 ? Magnitude(node, x) : Times(node, x, x);
  ValueId norm = node.Step(ops::kSum, ops::Reduction{true}, {terms, node.Axes({node.Axis(x, -1)})});
  if (order == 2) norm = node.Apply(ops::kSqrt, {norm});
  const ValueId zero = node.Float(0);
  node.Finish(Over(node, x, Choose(node, ops::kEqual, norm, zero, node.Float(1), norm)));
}

void MapLocalResponse(Importer& node) {
  const Attributes& attributes = node.attributes();
  const int64_t size = attributes.Integer("size");
  if (size % 2 != 1) Refuse("attribute \"size\" that is not odd");
  const ops::LocalResponse response{size / 2, attributes.Float("bias", 1),
                                    attributes.Float("alpha", 1e-4F) / static_cast<float>(size),
                                    attributes.Float("beta", 0.75F)};
  const ValueId result =
      node.Step(ops::kLocalResponseNormalization, response, {ChannelsLast(node, node.Input(0))});
  node.Finish(ChannelsFirst(node, result, node.RankOf(node.Input(0))));
}

template <const OpDef& kOp>
void MapSoftmax(Importer& node) {
  const ValueId x = node.Input(0);
  // At first it normalized over all axes from the given one on.
  const bool flattens = node.opset() < 13;
  const int axis = node.Axis(x, flattens ? 1 : -1);
  if (flattens && axis != AxisOf(node, x, -1)) {
    const ValueId rows = node.Step(kOp, ops::Softmax{}, {FlattenedFrom(node, x, axis)});
    return node.Finish(Reshaped(node, rows, SizesOf(node, x)));
  }
  node.Finish(FromRows(node, node.Step(kOp, ops::Softmax{}, {RowsAlong(node, x, axis)}), x, axis));
}

void MapHardmax(Importer& node) {
  const ValueId x = node.Input(0);
  const bool flattens = node.opset() < 13;
  const int axis = node.Axis(x, flattens ? 1 : -1);
  const ValueId rows = flattens ? FlattenedFrom(node, x, axis) : RowsAlong(node, x, axis);
  const int last = AxisOf(node, rows, -1);
  const ValueId best = WithTrailingAxes(
      node, node.Apply(ops::kArgMax, {rows, node.Axes({last})}, DataType::kInt64), 1);
  const ValueId ones = CastTo(
      node, Compare(node, ops::kEqual, PositionsAlong(node, rows, last), best), node.TypeOf(x));
  node.Finish(flattens ? Reshaped(node, ones, SizesOf(node, x)) : FromRows(node, ones, x, axis));
}

void MapMeanVariance(Importer& node) {
  const ValueId axes = node.Integers(node.attributes().Integers("axes", {0, 2, 3}));
  const auto mean = [&](ValueId id) {
    return node.Step(ops::kMean, ops::Reduction{true}, {id, axes});
  };
  const ValueId centered = Minus(node, node.Input(0), mean(node.Input(0)));
  const ValueId deviation = node.Apply(ops::kSqrt, {mean(Times(node, centered, centered))});
  node.Finish(Over(node, centered,
                   Plus(node, deviation, node.Float(node.attributes().Float("epsilon", 1e-9F)))));
}

}  // namespace

std::span<const Mapping> NormalizationMappings() {
  static constexpr auto kMappings = std::to_array<Mapping>({
      {"BatchNormalization", MapBatchNormalization},
      {"GroupNormalization", MapGroupNormalization},
      {"Hardmax", MapHardmax},
      {"InstanceNormalization", MapInstanceNormalization},
      {"LayerNormalization", MapLayerNormalization},
      {"LogSoftmax", MapSoftmax<ops::kLogSoftmax>},
      {"LpNormalization", MapLpNormalization},
      {"LRN", MapLocalResponse},
      {"MeanVarianceNormalization", MapMeanVariance},
      {"RMSNormalization", MapRmsNormalization},
      {"Softmax", MapSoftmax<ops::kSoftmax>},
  });
  return kMappings;
}

}  // namespace octavo::onnx
