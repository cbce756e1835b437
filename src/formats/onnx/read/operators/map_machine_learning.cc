// What scikit-learn's neural and linear pipelines are exported with.
#include <array>
#include <cmath>
#include <utility>

#include "base/error.h"
#include "formats/onnx/read/importer.h"
#include "formats/onnx/read/steps.h"
#include "ops/elementwise/curve.h"
#include "ops/elementwise/logic.h"
#include "ops/layers/fully_connected.h"
#include "ops/movement/gather.h"
#include "ops/reduction/ranking.h"
#include "ops/reduction/reduction.h"
#include "ops/reduction/softmax.h"

namespace octavo::onnx {
namespace {

ValueId Features(Importer& node) { return CastTo(node, node.Input(0), DataType::kFloat32); }

void MapScaler(Importer& node) {
  const auto listed = [&](std::string_view name, float usual) {
    return node.attributes().Has(name) ? node.Floats(node.attributes().Floats(name))
                                       : node.Float(usual);
  };
  node.Finish(Times(node, Minus(node, Features(node), listed("offset", 0)), listed("scale", 1)));
}

void MapNormalizer(Importer& node) {
  const size_t norm = node.attributes().Choice("norm", {"MAX", "L1", "L2"});
  const ValueId x = Features(node);
  const ValueId last = node.Axes({-1});
  const ValueId size =
      norm == 0   ? node.Step(ops::kReduceMax, ops::Reduction{true}, {x, last})
      : norm == 1 ? SumAlong(node, Magnitude(node, x), last, true)
                  : node.Apply(ops::kSqrt, {SumAlong(node, Times(node, x, x), last, true)});
  node.Finish(Over(node, x, Choose(node, ops::kEqual, size, node.Float(0), node.Float(1), size)));
}

void MapBinarizer(Importer& node) {
  const ValueId threshold = node.Float(node.attributes().Float("threshold", 0));
  node.Finish(CastTo(node, Compare(node, ops::kGreater, Features(node), threshold),
                     node.TypeOf(node.Input(0))));
}

void MapImputer(Importer& node) {
  const Attributes& attributes = node.attributes();
  const ValueId x = node.Input(0);
  if (node.TypeOf(x) != DataType::kFloat32) {
    return node.Finish(Choose(node, ops::kEqual, x,
                              node.Integer(attributes.Integer("replaced_value_int64", 0)),
                              node.Integers(attributes.Integers("imputed_value_int64s")), x));
  }
  const float missing = attributes.Float("replaced_value_float", 0);
  const ValueId fills = node.Floats(attributes.Floats("imputed_value_floats"));
  node.Finish(std::isnan(missing) ? Choose(node, ops::kNotEqual, x, x, fills, x)
                                  : Choose(node, ops::kEqual, x, node.Float(missing), fills, x));
}

ValueId LinearScores(Importer& node, int64_t count) {
  std::vector<float> weights = node.attributes().Floats("coefficients");
  if (count < 1 || weights.empty() || std::ssize(weights) % count != 0)
    Fail("{} coefficients do not divide among {} result(s)", weights.size(), count);
  const int64_t depth = std::ssize(weights) / count;
  ValueId rows = Features(node);
  if (node.RankOf(rows) == 1) rows = node.Transposed(rows, {Importer::kNewAxis, 0});
  if (node.RankOf(rows) != 2)
    Fail("the input has rank {}, but must have 1 or 2", node.RankOf(rows));
  const std::vector<float> intercepts = node.attributes().Floats("intercepts");
  return node.Step(ops::kFullyConnected, ops::FullyConnected{.keep_dims = true},
                   {rows, node.Constant({count, depth}, std::move(weights)),
                    intercepts.empty() ? kAbsent : node.Floats(intercepts)});
}

ValueId Transformed(Importer& node, ValueId scores) {
  const size_t transform =
      node.attributes().Choice("post_transform", {"NONE", "LOGISTIC", "SOFTMAX"});
  if (transform == 0) return scores;
  return transform == 1 ? node.Apply(ops::kLogistic, {scores})
                        : node.Step(ops::kSoftmax, ops::Softmax{}, {scores});
}

void MapLinearClassifier(Importer& node) {
  const Attributes& attributes = node.attributes();
  if (attributes.Has("classlabels_strings"))
    Refuse("labels that are strings. Train with integer labels");
  attributes.Ignore("multi_class");
  const std::vector<int64_t> labels = attributes.Integers("classlabels_ints");
  const int64_t count = std::ssize(attributes.Floats("intercepts"));
  if (count != std::ssize(labels)) Refuse("another number of intercepts than of labels");
  const ValueId scores = LinearScores(node, count);
  const ValueId best = node.Apply(ops::kArgMax, {scores, node.Axes({1})}, DataType::kInt64);
  node.Finish(node.Step(ops::kGather, ops::Gather{}, {node.Integers(labels), best}));
  node.Finish(Transformed(node, scores));
}

void MapFeatureExtractor(Importer& node) {
  ValueId x = node.Input(0);
  if (node.RankOf(x) == 1) x = node.Transposed(x, {Importer::kNewAxis, 0});
  node.Finish(node.Step(ops::kGather, ops::Gather{AxisOf(node, x, -1)},
                        {x, Reshaped(node, node.Input(1), node.Integers({-1}))}));
}

// Column i is for label i.
void MapZipMap(Importer& node) {
  node.attributes().Ignore("classlabels_int64s");
  node.attributes().Ignore("classlabels_strings");
  node.Finish(node.Input(0));
}

}  // namespace

std::span<const Mapping> MachineLearningMappings() {
  static constexpr auto kMappings = std::to_array<Mapping>({
      {"ai.onnx.ml.ArrayFeatureExtractor", MapFeatureExtractor},
      {"ai.onnx.ml.Binarizer", MapBinarizer},
      {"ai.onnx.ml.Imputer", MapImputer},
      {"ai.onnx.ml.LinearClassifier", MapLinearClassifier},
      {"ai.onnx.ml.LinearRegressor",
       [](Importer& node) {
         node.Finish(
             Transformed(node, LinearScores(node, node.attributes().Integer("targets", 1))));
       }},
      {"ai.onnx.ml.Normalizer", MapNormalizer},
      {"ai.onnx.ml.Scaler", MapScaler},
      {"ai.onnx.ml.ZipMap", MapZipMap},
  });
  return kMappings;
}

}  // namespace octavo::onnx
