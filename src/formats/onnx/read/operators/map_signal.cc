#include <array>
#include <numbers>

#include "base/error.h"
#include "formats/onnx/read/importer.h"
#include "formats/onnx/read/steps.h"
#include "formats/onnx/tensors.h"
#include "ops/elementwise/binary.h"
#include "ops/elementwise/curve.h"
#include "ops/elementwise/logic.h"
#include "ops/elementwise/unary.h"
#include "ops/movement/shape.h"
#include "ops/signal/fourier.h"

namespace octavo::onnx {
namespace {

ValueId OneLength(Importer& node, size_t index) {
  return Reshaped(node, CastTo(node, node.Input(index), DataType::kInt64), node.Integers({}));
}

void MapDft(Importer& node) {
  const Attributes& attributes = node.attributes();
  const ops::Fourier fourier{attributes.Flag("inverse"), attributes.Flag("onesided")};
  const ValueId signal = node.Input(0);
  const int last = AxisOf(node, signal, node.RankOf(signal) - 2);
  const std::vector<int64_t> listed =
      node.Has(2) ? node.ConstantIntegers(node.Input(2), "axis")
                  : std::vector{attributes.Integer("axis", node.opset() < 20 ? 1 : -2)};
  if (listed.size() != 1 || AxisOf(node, signal, listed[0]) > last)
    Fail("it must have one axis, and that must not be the last");
  const int axis = AxisOf(node, signal, listed[0]);
  ValueId length = node.Has(1) ? OneLength(node, 1) : SizeOfAxis(node, signal, axis);
  if (!node.Has(1) && fourier.inverse && fourier.one_sided)
    length = Times(node, Minus(node, length, node.Integer(1)), node.Integer(2));
  const ValueId spectrum =
      node.Step(ops::kFourier, fourier, {MovedAxis(node, signal, axis, last), length});
  node.Finish(MovedAxis(node, spectrum, last, axis));
}

void MapStft(Importer& node) {
  ValueId signal = node.Input(0);
  // PyTorch leaves out the axis of a real signal's one part.
  if (node.RankOf(signal) == 2) signal = WithTrailingAxes(node, signal, 1);
  const ValueId length = node.Has(3)   ? OneLength(node, 3)
                         : node.Has(2) ? SizeOfAxis(node, node.Input(2), 0)
                                       : SizeOfAxis(node, signal, 1);
  node.Finish(node.Step(ops::kShortTimeFourier,
                        ops::Fourier{.one_sided = node.attributes().Flag("onesided", true)},
                        {signal, OneLength(node, 1), node.OptionalInput(2), length}));
}

ValueId AsReal(Importer& node, size_t index) {
  return CastTo(node, node.Input(index), DataType::kFloat32);
}

ValueId RealsUpTo(Importer& node, ValueId count) {
  return CastTo(node, node.Apply(ops::kRange, {node.Integer(0), count, node.Integer(1)}),
                DataType::kFloat32);
}

void FinishAsAsked(Importer& node, ValueId reals) {
  const ElementType type = ToElementType(node.attributes().Integer("output_datatype", 1));
  if (HeldAs(type) != DataType::kFloat32) Refuse("a result of type " + ToString(type));
  node.Finish(reals);
}

// The sum of each term times the cosine of its multiple of the angle.
void FinishWindow(Importer& node, std::span<const float> terms) {
  const ValueId size = OneLength(node, 0);
  const ValueId period =
      Minus(node, size, node.Integer(node.attributes().Flag("periodic", true) ? 0 : 1));
  const ValueId turns = Over(node, RealsUpTo(node, size), CastTo(node, period, DataType::kFloat32));
  ValueId sum = node.Float(terms[0]);
  for (size_t index = 1; index < terms.size(); ++index) {
    const ValueId angles =
        Scaled(node, turns, 2 * std::numbers::pi_v<float> * static_cast<float>(index));
    sum = Plus(node, sum, Scaled(node, node.Apply(ops::kCos, {angles}), terms[index]));
  }
  FinishAsAsked(node, sum);
}

void MapHamming(Importer& node) {
  // The coefficients were fixed until they became attributes.
  const bool is_fixed = node.opset() < 29;
  FinishWindow(node, std::array{node.attributes().Float("alpha", is_fixed ? 25.0F / 46 : 0.54F),
                                -node.attributes().Float("beta", is_fixed ? 21.0F / 46 : 0.46F)});
}

// Each column is a triangle over the spectrum, whose corners lie evenly on the mel scale.
void MapMelWeights(Importer& node) {
  const ValueId bands = OneLength(node, 0);
  const ValueId length = OneLength(node, 1);
  const ValueId one = node.Float(1);
  const auto mel = [&](size_t index) {
    return node.Apply(ops::kLog,
                      {Plus(node, Over(node, AsReal(node, index), node.Float(700)), one)});
  };
  const ValueId step =
      Over(node, Minus(node, mel(4), mel(3)), Plus(node, AsReal(node, 0), node.Float(2)));
  const auto corners = [&](float offset) {
    const ValueId mels = Plus(
        node, Times(node, Plus(node, RealsUpTo(node, bands), node.Float(offset)), step), mel(3));
    const ValueId hertz = Scaled(node, Minus(node, node.Apply(ops::kExp, {mels}), one), 700);
    return node.Apply(ops::kFloor, {Over(node, Times(node, hertz, Plus(node, AsReal(node, 1), one)),
                                         AsReal(node, 2))});
  };
  const ValueId entries = Plus(node, Over(node, length, node.Integer(2)), node.Integer(1));
  const ValueId rows = WithTrailingAxes(node, RealsUpTo(node, entries), 1);
  const ValueId peak = corners(1);
  const auto slope = [&](ValueId corner) {
    return Over(node, Minus(node, rows, corner), Minus(node, peak, corner));
  };
  // A side without width gives NaN or an infinity, which the comparisons pass over.
  const ValueId sides = Choose(node, ops::kLess, rows, peak, slope(corners(0)), slope(corners(2)));
  const ValueId inside = node.Apply(
      ops::kLogicalAnd,
      {Compare(node, ops::kGreater, sides, node.Float(0)), Compare(node, ops::kLess, sides, one)});
  const ValueId weights =
      node.Apply(ops::kSelectV2, {inside, sides, node.Float(0)}, DataType::kFloat32);
  const ValueId is_peak = Compare(node, ops::kEqual, rows, peak);
  FinishAsAsked(node, node.Apply(ops::kSelectV2, {is_peak, one, weights}, DataType::kFloat32));
}

}  // namespace

std::span<const Mapping> SignalMappings() {
  static constexpr auto kMappings = std::to_array<Mapping>({
      {"BlackmanWindow",
       [](Importer& node) {
         FinishWindow(node, std::array{0.42F, -0.5F, 0.08F});
       }},
      {"DFT", MapDft},
      {"HammingWindow", MapHamming},
      {"HannWindow",
       [](Importer& node) {
         FinishWindow(node, std::array{0.5F, -0.5F});
       }},
      {"MelWeightMatrix", MapMelWeights},
      {"STFT", MapStft},
  });
  return kMappings;
}

}  // namespace octavo::onnx
