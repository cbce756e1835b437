// What ONNX Runtime's optimizer leaves in a file, but for attention. Each is taken apart again.
#include <array>

#include "base/error.h"
#include "formats/onnx/read/importer.h"
#include "formats/onnx/read/steps.h"
#include "ops/elementwise/curve.h"
#include "ops/elementwise/dynamic_quantize.h"
#include "ops/elementwise/rectifier.h"
#include "ops/movement/gather.h"
#include "ops/reduction/normalization.h"
#include "ops/reduction/reduction.h"

namespace octavo::onnx {
namespace {

ValueId PlusInput(Importer& node, ValueId x, size_t index) {
  return node.Has(index) ? Plus(node, x, node.Input(index)) : x;
}

ValueId Activated(Importer& node, ValueId x, std::vector<float> parameters) {
  const std::string_view name = node.attributes().Text("activation");
  if (name == "Clip" && parameters.size() != 2) Fail("its Clip needs two parameters");
  parameters.resize(2);
  if (name.empty()) return x;
  if (name == "Relu" || name == "Sigmoid" || name == "Tanh" || name == "Softplus" ||
      name == "Softsign")
    return node.Delegate(name, {x});
  if (name == "Clip")
    return node.Delegate(name, {x, node.Float(parameters[0]), node.Float(parameters[1])});
  if (name == "LeakyRelu") return node.Step(ops::kLeakyRelu, ops::LeakyRelu{parameters[0]}, {x});
  if (name == "Elu")
    return node.Step(ops::kLeakyRelu, ops::LeakyRelu{parameters[0]}, {node.Apply(ops::kElu, {x})});
  if (name != "HardSigmoid") Refuse("activation " + Quoted(name));
  return node.Apply(ops::kRelu0To1,
                    {Plus(node, Scaled(node, x, parameters[0]), node.Float(parameters[1]))});
}

void MapFusedConv(Importer& node) {
  const ValueId sums = node.Delegate("Conv", {node.Input(0), node.Input(1), node.OptionalInput(2)});
  node.Finish(
      Activated(node, PlusInput(node, sums, 3), node.attributes().Floats("activation_params")));
}

void MapFusedGemm(Importer& node) {
  const Attributes& attributes = node.attributes();
  node.Finish(
      Activated(node, node.Delegate("Gemm", node.inputs()),
                {attributes.Float("activation_alpha", 0), attributes.Float("activation_beta", 0)}));
}

void MapFusedMatMul(Importer& node) {
  const auto operand = [&](size_t index, std::string_view turns_batch, std::string_view turns) {
    ValueId id = node.Input(index);
    const int last = node.RankOf(id) - 1;
    if (node.attributes().Flag(turns_batch) && last > 1) id = MovedAxis(node, id, 0, last - 1);
    return node.attributes().Flag(turns) && last > 0 ? MovedAxis(node, id, last, last - 1) : id;
  };
  const ValueId product = node.Delegate(
      "MatMul", {operand(0, "transBatchA", "transA"), operand(1, "transBatchB", "transB")});
  node.Finish(Scaled(node, product, node.attributes().Float("alpha", 1)));
}

template <bool kApproximate>
void MapBiasGelu(Importer& node) {
  node.Finish(node.Step(ops::kGelu, ops::Gelu{kApproximate}, {PlusInput(node, node.Input(0), 1)}));
}

void MapQuickGelu(Importer& node) {
  const ValueId x = node.Input(0);
  node.Finish(Times(
      node, x,
      node.Apply(ops::kLogistic, {Scaled(node, x, node.attributes().Float("alpha", 1.702F))})));
}

float FusedEpsilonOf(const Importer& node) { return node.attributes().Float("epsilon", 1e-12F); }

ValueId Normalized(Importer& node, ValueId x, size_t scale) {
  return node.Step(ops::kLayerNorm, ops::Normalization{FusedEpsilonOf(node)},
                   {x, node.Input(scale), node.OptionalInput(scale + 1)});
}

// The statistics between the two are only for training.
void FinishWithSum(Importer& node, ValueId normalized, ValueId sum) {
  for (const ValueId id : {normalized, kAbsent, kAbsent, sum}) node.Finish(id);
}

void MapSkipNorm(Importer& node) {
  const ValueId sum = Plus(node, PlusInput(node, node.Input(0), 4), node.Input(1));
  FinishWithSum(node, Normalized(node, sum, 2), sum);
}

void MapSkipRmsNorm(Importer& node) {
  const ValueId sum = Plus(node, PlusInput(node, node.Input(0), 3), node.Input(1));
  const ValueId square =
      node.Step(ops::kMean, ops::Reduction{true}, {Times(node, sum, sum), node.Axes({-1})});
  const ValueId inverse =
      node.Apply(ops::kRsqrt, {Plus(node, square, node.Float(FusedEpsilonOf(node)))});
  FinishWithSum(node, Times(node, Times(node, sum, inverse), node.Input(2)), sum);
}

void MapEmbedNorm(Importer& node) {
  node.attributes().Ignore("mask_index_type");
  const auto rows = [&](size_t table, ValueId indices) {
    return node.Step(ops::kGather, ops::Gather{}, {node.Input(table), indices});
  };
  const ValueId ids = node.InputOfRank(0, 2);
  ValueId sum =
      Plus(node, rows(2, ids), rows(3, node.Has(8) ? node.Input(8) : PositionsAlong(node, ids, 1)));
  if (node.Has(1)) sum = Plus(node, sum, rows(4, node.Input(1)));
  node.Finish(Normalized(node, sum, 5));
  const ValueId mask = node.Has(7) ? node.Input(7) : Times(node, ids, ScalarLike(node, ids, 0));
  node.Finish(SumAlong(node, mask, node.Axes({1}), false));
  node.Finish(sum);
}

// The inputs of MatMulIntegerToFloat.
void FinishScaledSums(Importer& node, std::array<ValueId, 6> operands, size_t bias) {
  const auto [left, right, left_scale, right_scale, left_zero, right_zero] = operands;
  const ValueId sums = node.Delegate("MatMulInteger", {left, right, left_zero, right_zero});
  node.Finish(PlusInput(
      node,
      Times(node, CastTo(node, sums, DataType::kFloat32), Times(node, left_scale, right_scale)),
      bias));
}

void MapIntegerToFloat(Importer& node) {
  FinishScaledSums(node,
                   {node.Input(0), node.Input(1), node.Input(2), node.Input(3),
                    node.OptionalInput(4), node.OptionalInput(5)},
                   6);
}

void MapDynamicMatMul(Importer& node) {
  const std::vector<ValueId> left =
      node.Steps(ops::kDynamicQuantize, NoAttributes{}, {node.Input(0)},
                 {{DataType::kUint8}, {DataType::kFloat32}, {DataType::kUint8}});
  FinishScaledSums(
      node, {left[0], node.Input(1), left[1], node.Input(2), left[2], node.OptionalInput(3)}, 4);
}

}  // namespace

std::span<const Mapping> FusedMappings() {
  static constexpr auto kMappings = std::to_array<Mapping>({
      {"SimplifiedLayerNormalization",
       [](Importer& node) { node.Finish(node.Delegate("RMSNormalization", node.inputs())); }},
      {"com.microsoft.BiasAdd",
       [](Importer& node) { node.Finish(PlusInput(node, PlusInput(node, node.Input(0), 1), 2)); }},
      {"com.microsoft.BiasGelu", MapBiasGelu<false>},
      {"com.microsoft.DynamicQuantizeMatMul", MapDynamicMatMul},
      {"com.microsoft.EmbedLayerNormalization", MapEmbedNorm},
      {"com.microsoft.FastGelu", MapBiasGelu<true>},
      {"com.microsoft.FusedConv", MapFusedConv},
      {"com.microsoft.FusedGemm", MapFusedGemm},
      {"com.microsoft.FusedMatMul", MapFusedMatMul},
      {"com.microsoft.Gelu", MapBiasGelu<false>},
      {"com.microsoft.MatMulIntegerToFloat", MapIntegerToFloat},
      {"com.microsoft.QuickGelu", MapQuickGelu},
      {"com.microsoft.SkipLayerNormalization", MapSkipNorm},
      {"com.microsoft.SkipSimplifiedLayerNormalization", MapSkipRmsNorm},
      {"com.microsoft.TransposeMatMul", MapFusedMatMul},
  });
  return kMappings;
}

}  // namespace octavo::onnx
