#include <array>

#include "base/error.h"
#include "formats/onnx/read/dilated_pool.h"
#include "formats/onnx/read/importer.h"
#include "formats/onnx/read/steps.h"
#include "formats/onnx/read/windows.h"
#include "ops/elementwise/binary.h"
#include "ops/layers/pool.h"
#include "ops/movement/gather.h"
#include "ops/movement/pad.h"
#include "ops/movement/repeat.h"
#include "ops/movement/shape.h"
#include "ops/movement/slice.h"
#include "ops/reduction/reduction.h"

namespace octavo::onnx {
namespace {

ValueId PooledInput(Importer& node) {
  if (!node.attributes().Has("kernel_shape")) Fail("attribute \"kernel_shape\" is missing");
  return node.InputOfRank(0, 2 + std::ssize(node.attributes().Integers("kernel_shape")));
}

ops::Pool PoolOf(const Importer& node, const WindowReader& reader, ValueId image,
                 bool needs_amounts) {
  const Pair taps = reader.PairOf("kernel_shape", 1);
  ops::Window window = reader.Sliding(image, taps, needs_amounts);
  if (node.attributes().Flag("ceil_mode") && reader.auto_pad() == AutoPad::kListed) {
    window.padding = ops::Padding::kExplicit;
    window.round_up = true;
  }
  return {window, taps};
}

bool IsDilated(const WindowReader& reader) { return reader.PairOf("dilations", 1) != Pair{1, 1}; }

// Each pools a channels-last image.
using PoolImage = ValueId (*)(Importer& node, const WindowReader& reader, ValueId image);

ValueId Maximum(Importer& node, const WindowReader& reader, ValueId image) {
  const ops::Pool pool = PoolOf(node, reader, image, IsDilated(reader));
  return IsDilated(reader) ? DilatedMaximum(node, image, pool)
                           : node.Step(ops::kMaxPool2D, pool, {image});
}

ValueId Total(Importer& node, const WindowReader& reader, ValueId image) {
  return DilatedSum(node, image, PoolOf(node, reader, image, true), Divisor::kNone);
}

ValueId Average(Importer& node, const WindowReader& reader, ValueId image) {
  const bool counts_padding = node.attributes().Flag("count_include_pad");
  const ops::Pool pool = PoolOf(node, reader, image, counts_padding || IsDilated(reader));
  if (IsDilated(reader) && counts_padding && pool.window.round_up &&
      node.RankOf(node.Input(0)) == 5)
    Refuse("dilations with \"ceil_mode\" and \"count_include_pad\", on which runtimes disagree");
  if (IsDilated(reader))
    return DilatedSum(node, image, pool, counts_padding ? Divisor::kWithPadding : Divisor::kCells);
  const ops::Window& window = pool.window;
  if (!counts_padding || !IsPadded(window)) return node.Step(ops::kAveragePool2D, pool, {image});

  const ValueId amounts = node.Integers({0, 0, window.pad_before[0], window.pad_after[0],
                                         window.pad_before[1], window.pad_after[1], 0, 0});
  const ValueId padded =
      node.Apply(ops::kPad, {image, Reshaped(node, amounts, node.Integers({4, 2}))});
  const ops::Window bare{
      .padding = window.round_up ? ops::Padding::kExplicit : ops::Padding::kValid,
      .stride = window.stride,
      .round_up = window.round_up};
  ValueId result = node.Step(ops::kAveragePool2D, ops::Pool{bare, pool.filter}, {padded});
  if (window.round_up) {
    // No window may start in the padding, which now looks like a part of the image.
    const ValueId sizes = SizesOf(node, node.Step(ops::kAveragePool2D, pool, {image}));
    result = node.Apply(ops::kSlice, {result, Filled(node, 4, 0), sizes});
  }
  return result;
}

// A volume is pooled plane by plane, and then along its depth.
ValueId Pooled(Importer& node, ValueId input, PoolImage pool) {
  const int rank = node.RankOf(input);
  if (rank != 5)
    return ChannelsFirst(node, pool(node, WindowReader(node), ChannelsLast(node, input)), rank);
  const ValueId volume = MovedAxis(node, input, 1, 4);
  const ValueId planes =
      WithAxesParted(node, pool(node, WindowReader(node), WithAxesMerged(node, volume)), volume);
  const ValueId columns = Reshaped(node, planes,
                                   Join(node, {SizesOf(node, planes, {0, 1}),
                                               ProductOf(node, SizesOf(node, planes, {2, 3}), true),
                                               SizesOf(node, planes, {4})}));
  const ValueId pooled = pool(node, WindowReader(node, WindowReader::Part::kDepth), columns);
  return MovedAxis(
      node,
      Reshaped(node, pooled,
               Join(node, {SizesOf(node, pooled, {0, 1}), SizesBetween(node, planes, 2)})),
      4, 1);
}

// Each element's place in the whole tensor, with the last two axes in either order.
ValueId PlacesIn(Importer& node, ValueId input, bool by_columns) {
  const auto turned = [&](ValueId id) {
    return by_columns && node.RankOf(id) == 4 ? MovedAxis(node, id, 3, 2) : id;
  };
  const ValueId sizes = SizesOf(node, turned(input));
  return turned(Reshaped(
      node,
      node.Apply(ops::kRange, {node.Integer(0), ProductOf(node, sizes, false), node.Integer(1)}),
      sizes));
}

void MapMaxPool(Importer& node) {
  const bool by_columns = node.attributes().Flag("storage_order");
  const ValueId input = PooledInput(node);
  node.Finish(Pooled(node, input, Maximum));
  if (!node.Wants(1) || node.RankOf(input) == 5) return;
  const ValueId image = ChannelsLast(node, input);
  const ValueId places =
      PlacesOfMaxima(node, image, ChannelsLast(node, PlacesIn(node, input, by_columns)),
                     PoolOf(node, WindowReader(node), image, true));
  node.Finish(ChannelsFirst(node, places, node.RankOf(input)));
}

void MapMaxUnpool(Importer& node) {
  const ValueId input = PooledInput(node);
  const int64_t axes = node.RankOf(input) - 2;
  const auto listed = [&](std::string_view name, int64_t count, int64_t usual) {
    return node.Integers(node.attributes().Integers(name, std::vector(count, usual)));
  };
  const ValueId pads = listed("pads", 2 * axes, 0);
  const ValueId starts = Times(node, Minus(node, SizesBetween(node, input, 2), node.Integer(1)),
                               listed("strides", axes, 1));
  const ValueId area = Minus(node, Plus(node, starts, listed("kernel_shape", axes, 1)),
                             Plus(node, Sublist(node, pads, 0, axes), Sublist(node, pads, axes)));
  const ValueId sizes = node.Has(2) ? node.RequiredList("output_shape", 2)
                                    : Join(node, {SizesOf(node, input, {0, 1}), area});
  const ValueId zeros = node.Apply(
      ops::kFill, {ProductOf(node, sizes, true), ScalarLike(node, input, 0)}, node.TypeOf(input));
  const ValueId filled = node.Step(ops::kReplaceNd, ops::Update::kReplace,
                                   {zeros, Reshaped(node, node.Input(1), node.Integers({-1, 1})),
                                    Reshaped(node, input, node.Integers({-1}))});
  node.Finish(Reshaped(node, filled, sizes));
}

template <const OpDef& kOp>
void MapGlobalPool(Importer& node) {
  if (const ValueId input = node.Input(0); !node.HasRank(input)) {
    return node.Finish(node.Step(kOp, ops::Reduction{true}, {input, AxesFrom(node, input, 2)}));
  }
  const int rank = node.RankOf(node.Input(0));
  if (rank < 3) Fail("the input has rank {}, but must have at least 3", rank);
  const std::vector<int64_t> axes = Count(1, rank - 1);
  const ValueId image = MovedAxis(node, node.Input(0), 1, rank - 1);
  const ValueId pooled =
      node.Step(kOp, ops::Reduction{true}, {image, node.Axes({axes.begin(), axes.end()})});
  node.Finish(MovedAxis(node, pooled, rank - 1, 1));
}

template <bool kGlobal>
void MapLpPool(Importer& node) {
  const auto power = static_cast<float>(node.attributes().Integer("p", 2));
  const ValueId input = kGlobal ? node.Input(0) : PooledInput(node);
  const ValueId terms = node.Apply(ops::kPow, {Magnitude(node, input), node.Float(power)});
  const ValueId sums =
      kGlobal ? SumAlong(node, terms, AxesFrom(node, terms, 2), true) : Pooled(node, terms, Total);
  node.Finish(node.Apply(ops::kPow, {sums, node.Float(1 / power)}));
}

}  // namespace

std::span<const Mapping> PoolMappings() {
  static constexpr auto kMappings = std::to_array<Mapping>({
      {"AveragePool",
       [](Importer& node) { node.Finish(Pooled(node, PooledInput(node), Average)); }},
      {"GlobalAveragePool", MapGlobalPool<ops::kMean>},
      {"GlobalLpPool", MapLpPool<true>},
      {"GlobalMaxPool", MapGlobalPool<ops::kReduceMax>},
      {"LpPool", MapLpPool<false>},
      {"MaxPool", MapMaxPool},
      {"MaxUnpool", MapMaxUnpool},
  });
  return kMappings;
}

}  // namespace octavo::onnx
