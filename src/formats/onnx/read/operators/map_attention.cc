#include <algorithm>
#include <array>
#include <limits>
#include <utility>

#include "base/error.h"
#include "base/limits.h"
#include "formats/onnx/read/importer.h"
#include "formats/onnx/read/steps.h"
#include "ops/elementwise/curve.h"
#include "ops/elementwise/logic.h"
#include "ops/layers/batch_matmul.h"
#include "ops/movement/concatenation.h"
#include "ops/movement/gather.h"
#include "ops/movement/movement.h"
#include "ops/movement/pad.h"
#include "ops/reduction/reduction.h"
#include "ops/reduction/softmax.h"

namespace octavo::onnx {
namespace {

constexpr float kMasked = -std::numeric_limits<float>::infinity();

// As [batch, heads, positions, depth]. A tensor of rank 3 has its heads side by side.
ValueId WithHeads(Importer& node, ValueId input, std::string_view count_attribute) {
  node.attributes().Ignore(count_attribute);
  if (node.RankOf(input) == 4) return input;
  if (node.RankOf(input) != 3) Refuse(Format("an input of rank {}", node.RankOf(input)));
  const ValueId heads = node.Integers({node.attributes().Integer(count_attribute), -1});
  return MovedAxis(node, Reshaped(node, input, Join(node, {SizesOf(node, input, {0, 1}), heads})),
                   2, 1);
}

ValueId WithoutHeads(Importer& node, ValueId id) {
  return FlattenedFrom(node, MovedAxis(node, id, 1, 2), 2);
}

ValueId AfterCache(Importer& node, ValueId cache, ValueId added) {
  return cache == kAbsent ? added
                          : node.Step(ops::kConcatenation, ops::AlongAxis{2}, {cache, added});
}

// Repeats each head for the queries that share it.
ValueId ForEachQueryHead(Importer& node, ValueId shared, ValueId queries) {
  const Size count = node.Dimensions(queries)[1];
  const Size own = node.Dimensions(shared)[1];
  if (own == count) return shared;
  if (Divides(own, count).never()) {
    Fail("{} heads of queries cannot share {} heads", octavo::ToString(count),
         octavo::ToString(own));
  }
  const ValueId sharers = Over(node, SizeOfAxis(node, queries, 1), SizeOfAxis(node, shared, 1));
  const ValueId sources = Over(node, PositionsAlong(node, queries, 1), sharers);
  return node.Step(ops::kGather, ops::Gather{1}, {shared, sources});
}

// A scale of 0 stands for the usual one.
ValueId ScaledProducts(Importer& node, ValueId queries, ValueId keys) {
  const float given = node.attributes().Float("scale", 0);
  const ValueId scale =
      given != 0 ? node.Float(given)
                 : node.Apply(ops::kRsqrt,
                              {CastTo(node, SizeOfAxis(node, queries, 3), DataType::kFloat32)});
  return Times(node,
               node.Step(ops::kBatchMatMul, ops::BatchMatMul{.transpose_right = true},
                         {queries, ForEachQueryHead(node, keys, queries)}),
               scale);
}

ValueId Blend(Importer& node, ValueId weights, ValueId values) {
  return node.Step(ops::kBatchMatMul, ops::BatchMatMul{},
                   {weights, ForEachQueryHead(node, values, weights)});
}

// Adds `penalty` where a key's position is not `within` the bounds, which broadcast.
ValueId KeepKeys(Importer& node, ValueId scores, const OpDef& within, ValueId bounds,
                 float penalty = kMasked) {
  return Plus(node, scores,
              Choose(node, within, PositionsAlong(node, scores, 3), bounds, node.Float(0),
                     node.Float(penalty)));
}

// A number for each item of the batch, to broadcast against the scores.
ValueId ByItem(Importer& node, ValueId numbers) {
  return Reshaped(node, CastTo(node, numbers, DataType::kInt64), node.Integers({-1, 1, 1, 1}));
}

// Where each query stands among the keys, as a column.
ValueId QueryPlaces(Importer& node, ValueId scores, ValueId first) {
  return Plus(node, WithTrailingAxes(node, PositionsAlong(node, scores, 2), 1), first);
}

// It hides the keys past its end.
ValueId AsLongAsKeys(Importer& node, ValueId mask, ValueId scores) {
  const int last = AxisOf(node, mask, -1);
  if (node.Dimensions(mask).back() == node.Dimensions(scores).back()) return mask;
  const ValueId lacking = Minus(node, SizesOf(node, scores, {3}), SizesOf(node, mask, {last}));
  const ValueId amounts =
      Reshaped(node, Join(node, {Filled(node, 2 * last + 1, 0), lacking}), node.Integers({-1, 2}));
  return node.Apply(ops::kPadV2, {mask, amounts, node.Float(kMasked)});
}

ValueId MaskedScores(Importer& node, ValueId scores) {
  const ValueId first = node.Has(4) ? SizeOfAxis(node, node.Input(4), 2)
                        : node.Has(6)
                            ? Minus(node, ByItem(node, node.Input(6)), SizeOfAxis(node, scores, 2))
                            : node.Integer(0);
  // Each query sees only the keys that lie at most `reach` places to one side of it.
  const auto limit = [&](const OpDef& within, int64_t side, int64_t reach) {
    if (reach < 0) return;
    const ValueId end = Plus(node, first, node.Integer(side * std::min(reach, kMaxElements)));
    scores = KeepKeys(node, scores, within, QueryPlaces(node, scores, end));
  };
  const int64_t right = node.attributes().Integer("right_window_size", -1);
  limit(ops::kGreaterEqual, -1, node.attributes().Integer("left_window_size", -1));
  limit(ops::kLessEqual, 1, node.attributes().Flag("is_causal") ? 0 : right);
  if (node.Has(6)) scores = KeepKeys(node, scores, ops::kLess, ByItem(node, node.Input(6)));
  if (!node.Has(3)) return scores;
  ValueId mask = node.Input(3);
  if (node.TypeOf(mask) == DataType::kBool) {
    mask =
        node.Apply(ops::kSelectV2, {mask, node.Float(0), node.Float(kMasked)}, DataType::kFloat32);
  }
  return Plus(node, scores, node.RankOf(mask) == 0 ? mask : AsLongAsKeys(node, mask, scores));
}

void MapAttention(Importer& node) {
  const Attributes& attributes = node.attributes();
  attributes.Ignore("softmax_precision");
  const ValueId queries = WithHeads(node, node.Input(0), "q_num_heads");
  const ValueId keys =
      AfterCache(node, node.OptionalInput(4), WithHeads(node, node.Input(1), "kv_num_heads"));
  const ValueId values =
      AfterCache(node, node.OptionalInput(5), WithHeads(node, node.Input(2), "kv_num_heads"));
  const ValueId products = ScaledProducts(node, queries, keys);
  const float cap = attributes.Float("softcap", 0);
  const ValueId capped =
      cap > 0 ? Scaled(node, node.Apply(ops::kTanh, {Scaled(node, products, 1 / cap)}), cap)
              : products;
  const ValueId scores = MaskedScores(node, capped);
  ValueId weights = node.Step(ops::kSoftmax, ops::Softmax{}, {scores});
  if (node.Has(3) || node.Has(6) || attributes.Integer("left_window_size", -1) >= 0) {
    // A query that may see no key gives zeros.
    const ValueId best = node.Step(ops::kReduceMax, ops::Reduction{true}, {scores, node.Axes({3})});
    weights = Choose(node, ops::kEqual, best, node.Float(kMasked), node.Float(0), weights);
  }
  const ValueId result = Blend(node, weights, values);
  const std::array stages = {products, capped, scores, weights};
  const int64_t shown = attributes.Integer("qk_matmul_output_mode", 0);
  if (shown < 0 || shown >= std::ssize(stages))
    Fail("attribute \"qk_matmul_output_mode\" is {}", shown);
  for (const ValueId id : {node.RankOf(node.Input(0)) == 4 ? result : WithoutHeads(node, result),
                           keys, values, stages[shown]})
    node.Finish(id);
}

void MapRotaryEmbedding(Importer& node) {
  const ValueId x = WithHeads(node, node.Input(0), "num_heads");
  const bool interleaved = node.attributes().Flag("interleaved");
  const int64_t depth = node.ShapeOf(x)[3];
  const int64_t listed = node.attributes().Integer("rotary_embedding_dim", 0);
  const int64_t turned = listed == 0 ? depth : listed;
  if (depth == Shape::kOpen) Refuse("heads of open depth");
  if (turned < 2 || turned > depth || turned % 2 != 0)
    Fail("it cannot turn {} of {} features in pairs", turned, depth);
  const auto table = [&](size_t index) {
    ValueId rows = node.Input(index);
    if (node.Has(3)) rows = node.Step(ops::kGather, ops::Gather{}, {rows, node.Input(3)});
    return node.Transposed(Stretch(node, node.WithRank(rows, 3), 2, 0, turned / 2),
                           {0, Importer::kNewAxis, 1, 2});
  };
  const int side = interleaved ? 4 : 3;
  const ValueId pairs = Reshaped(
      node, Stretch(node, x, 3, 0, turned),
      Join(node, {SizesOf(node, x, {0, 1, 2}),
                  interleaved ? node.Integers({turned / 2, 2}) : node.Integers({2, turned / 2})}));
  const std::array parts = {Item(node, pairs, side, 0), Item(node, pairs, side, 1)};
  const std::array tables = {table(1), table(2)};
  const auto term = [&](int part, int factor) { return Times(node, parts[part], tables[factor]); };
  ValueId result = FlattenedFrom(
      node,
      node.Step(ops::kPack, ops::AlongAxis{side},
                {Minus(node, term(0, 0), term(1, 1)), Plus(node, term(0, 1), term(1, 0))}),
      3);
  if (turned < depth)
    result = node.Step(ops::kConcatenation, ops::AlongAxis{3},
                       {result, Stretch(node, x, 3, turned, -1)});
  node.Finish(node.RankOf(node.Input(0)) == 4 ? result : WithoutHeads(node, result));
}

// The rest are ONNX Runtime's own. A mask has each item's length, or a flag for each key.
ValueId PenalizedScores(Importer& node, ValueId scores, ValueId mask) {
  const float penalty = node.attributes().Float("mask_filter_value", -10000);
  if (node.attributes().Flag("unidirectional")) {
    const ValueId first = Minus(node, SizeOfAxis(node, scores, 3), SizeOfAxis(node, scores, 2));
    scores = KeepKeys(node, scores, ops::kLessEqual, QueryPlaces(node, scores, first),
                      std::numeric_limits<float>::lowest());
  }
  if (mask == kAbsent) return scores;
  const int rank = node.RankOf(mask);
  // A run fails on the other forms of a list, which are longer.
  if (rank == 1)
    return KeepKeys(node, scores, ops::kLess,
                    ByItem(node, Reshaped(node, mask, SizesOf(node, scores, {0}))), penalty);
  if (rank != 2 && rank != 3) Refuse(Format("a mask of rank {}", rank));
  constexpr int kNew = Importer::kNewAxis;
  const ValueId flags = rank == 2 ? node.Transposed(mask, {0, kNew, kNew, 1})
                                  : node.Transposed(mask, {0, kNew, 1, 2});
  return Plus(node, scores,
              Choose(node, ops::kGreater, flags, ScalarLike(node, flags, 0), node.Float(0),
                     node.Float(penalty)));
}

// The three have their heads. A mask and a bias are the inputs at these places.
void FinishMultiHead(Importer& node, const std::array<ValueId, 3>& parts, size_t mask,
                     size_t bias) {
  ValueId scores =
      PenalizedScores(node, ScaledProducts(node, parts[0], parts[1]), node.OptionalInput(mask));
  if (node.Has(bias)) scores = Plus(node, scores, node.Input(bias));
  node.Finish(WithoutHeads(
      node, Blend(node, node.Step(ops::kSoftmax, ops::Softmax{}, {scores}), parts[2])));
}

void MapProjectingAttention(Importer& node) {
  const Attributes& attributes = node.attributes();
  if (attributes.Flag("do_rotary") || attributes.Flag("past_present_share_buffer"))
    Refuse("rotary embeddings, or a cache of fixed size");
  const ValueId weights = node.InputOfRank(1, 2);
  if (!node.HasFixedShape(weights)) Refuse("weights of open size");
  const std::vector<int64_t> widths =
      attributes.Integers("qkv_hidden_sizes", std::vector(3, node.ShapeOf(weights).back() / 3));
  if (widths.size() != 3 || std::ranges::min(widths) < 1 || std::ranges::max(widths) > kMaxElements)
    Fail("attribute \"qkv_hidden_sizes\" must have three positive sizes");
  std::array<ValueId, 3> parts{};
  int64_t first = 0;
  for (int part = 0; part < 3; first += widths[part++]) {
    ValueId rows = node.Delegate(
        "MatMul", {node.InputOfRank(0, 3), Stretch(node, weights, 1, first, widths[part])});
    if (node.Has(2)) rows = Plus(node, rows, Stretch(node, node.Input(2), 0, first, widths[part]));
    const ValueId cache =
        part > 0 && node.Has(4) ? Item(node, node.Input(4), 0, part - 1) : kAbsent;
    parts[part] = AfterCache(node, cache, WithHeads(node, rows, "num_heads"));
  }
  FinishMultiHead(node, parts, 3, 5);
  if (node.Wants(1)) node.Finish(node.Step(ops::kPack, ops::AlongAxis{}, {parts[1], parts[2]}));
}

void MapMultiHeadAttention(Importer& node) {
  if (!node.Has(1) || !node.Has(2) || node.Has(8) || node.Has(9))
    Refuse("packed inputs, or a cache of fixed size");
  std::array<ValueId, 3> parts{};
  int64_t first = 0;
  for (size_t part = 0; part < 3; ++part) {
    ValueId rows = node.Input(part);
    if (node.Has(3) && node.RankOf(rows) == 3) {
      const int64_t width = node.ShapeOf(rows)[2];
      if (width == Shape::kOpen) Refuse("a bias for inputs of open width");
      rows = Plus(node, rows,
                  Stretch(node, node.Input(3), 0, std::exchange(first, first + width), width));
    }
    parts[part] = AfterCache(node, part > 0 ? node.OptionalInput(5 + part) : kAbsent,
                             WithHeads(node, rows, "num_heads"));
  }
  FinishMultiHead(node, parts, 4, 5);
  node.Finish(parts[1]);
  node.Finish(parts[2]);
}

}  // namespace

std::span<const Mapping> AttentionMappings() {
  static constexpr auto kMappings = std::to_array<Mapping>({
      {"Attention", MapAttention},
      {"RotaryEmbedding", MapRotaryEmbedding},
      {"com.microsoft.Attention", MapProjectingAttention},
      {"com.microsoft.MultiHeadAttention", MapMultiHeadAttention},
  });
  return kMappings;
}

}  // namespace octavo::onnx
