#include <array>

#include "formats/onnx/read/importer.h"
#include "formats/onnx/read/steps.h"
#include "ops/elementwise/logic.h"
#include "ops/movement/gather.h"
#include "ops/reduction/softmax.h"

namespace octavo::onnx {
namespace {

// The scores have their classes last.
void FinishLoss(Importer& node, ValueId log_scores) {
  const ValueId targets =
      CastTo(node, node.InputOfRank(1, node.RankOf(log_scores) - 1), DataType::kInt64);
  const ValueId counts =
      Compare(node, ops::kNotEqual, targets,
              node.Integer(node.attributes().Integer("ignore_index", INT64_MIN)));
  const auto if_counted = [&](ValueId id) {
    return node.Apply(ops::kSelectV2, {counts, id, ScalarLike(node, id, 0)}, node.TypeOf(id));
  };
  const ValueId classes = if_counted(targets);
  const int last = node.RankOf(log_scores) - 1;
  const ValueId picked = node.Step(ops::kGather, ops::Gather{last, last},
                                   {log_scores, WithTrailingAxes(node, classes, 1)});
  const ValueId weights =
      if_counted(node.Has(2) ? node.Step(ops::kGather, ops::Gather{}, {node.Input(2), classes})
                             : node.Float(1));
  const ValueId losses =
      if_counted(Times(node, Item(node, picked, last, 0), Scaled(node, weights, -1)));
  const size_t reduction = node.attributes().Choice("reduction", {"mean", "sum", "none"});
  if (reduction == 2) return node.Finish(losses);
  const auto total = [&](ValueId id) { return SumAlong(node, id, AxesFrom(node, id, 0), false); };
  node.Finish(reduction == 1 ? total(losses) : Over(node, total(losses), total(weights)));
}

ValueId ScoreRows(Importer& node) {
  const ValueId scores = node.Input(0);
  return MovedAxis(node, scores, AxisOf(node, scores, 1), node.RankOf(scores) - 1);
}

void MapCrossEntropy(Importer& node) {
  const ValueId log_scores = node.Step(ops::kLogSoftmax, ops::Softmax{}, {ScoreRows(node)});
  FinishLoss(node, log_scores);
  if (node.Wants(1)) node.Finish(FromRows(node, log_scores, node.Input(0), 1));
}

}  // namespace

std::span<const Mapping> LossMappings() {
  static constexpr auto kMappings = std::to_array<Mapping>({
      {"NegativeLogLikelihoodLoss", [](Importer& node) { FinishLoss(node, ScoreRows(node)); }},
      {"SoftmaxCrossEntropyLoss", MapCrossEntropy},
  });
  return kMappings;
}

}  // namespace octavo::onnx
