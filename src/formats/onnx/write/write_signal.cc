// Recurrent layers, transforms, sampling and noise.
#include <array>
#include <vector>

#include "base/error.h"
#include "formats/onnx/gate_curves.h"
#include "formats/onnx/write/exporter.h"
#include "ops/layers/sampling.h"
#include "ops/signal/fourier.h"
#include "ops/signal/random.h"

namespace octavo::onnx {
namespace {

Settings RecurrentSettings(const ops::Recurrence& layer, int64_t cells) {
  Settings settings = {{"hidden_size", cells}};
  if (layer.backwards) settings.push_back({"direction", std::string_view("reverse")});
  if (layer.sum_limit > 0) settings.push_back({"clip", layer.sum_limit});
  if (layer.couples_gates) settings.push_back({"input_forget", int64_t{1}});
  if (layer.resets_product) settings.push_back({"linear_before_reset", int64_t{1}});
  std::vector<std::string_view> names;
  std::vector<float> alphas;
  std::vector<float> betas;
  for (const ops::GateCurve& curve : std::span(layer.curves).first(CurveCount(layer.cell))) {
    const GateCurveName& known = kGateCurves.at(static_cast<size_t>(curve.kind));
    names.push_back(known.name);
    if (known.parameters > 0) alphas.push_back(curve.alpha);
    if (known.parameters > 1) betas.push_back(curve.beta);
  }
  settings.push_back({"activations", names});
  if (!alphas.empty()) settings.push_back({"activation_alpha", alphas});
  if (!betas.empty()) settings.push_back({"activation_beta", betas});
  return settings;
}

// ONNX Runtime takes only sequences that have time first.
void WriteRecurrence(Exporter& out) {
  using namespace ops::recurrence;
  const auto& layer = out.node().get<ops::Recurrence>();
  const Size cells = out.SizesOf(kRecurrentWeights)[1];
  if (!cells.is_fixed()) Fail("for an ONNX file, its number of cells must be fixed");
  const auto swapped = [&](Wire wire) {
    return layer.batch_first
               ? out.Op("Transpose", {wire}, {{"perm", std::vector<int64_t>{1, 0, 2}}})
               : wire;
  };
  const auto for_one_direction = [&](Wire wire) {
    return wire == Wire::kNone ? wire : out.Op("Unsqueeze", {wire, out.Integers({0})});
  };
  // The import gives both biases or neither.
  const Wire bias = out.node().has_input(kInputBias)
                        ? out.Op("Concat", {out.Input(kInputBias), out.Input(kRecurrentBias)},
                                 {{"axis", int64_t{0}}})
                        : Wire::kNone;
  std::vector<Wire> operands = {swapped(out.Input(kSequence)),
                                for_one_direction(out.Input(kInputWeights)),
                                for_one_direction(out.Input(kRecurrentWeights)),
                                for_one_direction(bias), out.Input(kLengths)};
  for (size_t slot = kFirstHidden; slot < out.node().inputs.size(); ++slot)
    operands.push_back(for_one_direction(out.Input(slot)));
  constexpr std::array<std::string_view, 3> kTypes = {"RNN", "GRU", "LSTM"};
  const std::vector<Wire> results =
      out.Ops(kTypes.at(static_cast<size_t>(layer.cell)), operands, layer.results(),
              RecurrentSettings(layer, cells.number()));
  out.Finish(swapped(out.Op("Squeeze", {results[0], out.Integers({1})})));
  for (const Wire last : std::span(results).subspan(1))
    out.Finish(out.Op("Squeeze", {last, out.Integers({0})}));
}

void WriteFourier(Exporter& out) {
  const auto& fourier = out.node().get<ops::Fourier>();
  Settings settings = {{"inverse", int64_t{fourier.inverse}},
                       {"onesided", int64_t{fourier.one_sided}}};
  std::vector<Wire> operands = {out.Input(0), out.Input(1)};
  // ONNX Runtime takes no signal without a batch.
  const bool lacks_batch = out.RankOf(0) == 2;
  if (lacks_batch) operands[0] = out.Op("Unsqueeze", {operands[0], out.Integers({0})});
  if (out.opset() < 20) settings.push_back({"axis", int64_t{lacks_batch ? 1 : out.RankOf(0) - 2}});
  const Wire spectrum = out.Op("DFT", operands, settings);
  out.Finish(lacks_batch ? out.Op("Squeeze", {spectrum, out.Integers({0})}) : spectrum);
}

void WriteShortTimeFourier(Exporter& out) {
  out.Finish(out.Op("STFT", out.Inputs(),
                    {{"onesided", int64_t{out.node().get<ops::Fourier>().one_sided}}}));
}

void WriteGridSample(Exporter& out) {
  const auto& sample = out.node().get<ops::GridSample>();
  constexpr std::array<std::string_view, 3> kFilters = {"linear", "nearest", "cubic"};
  constexpr std::array<std::string_view, 3> kOutside = {"zeros", "border", "reflection"};
  out.Finish(out.Op("GridSample", out.Inputs(),
                    {{"mode", kFilters.at(static_cast<size_t>(sample.filter))},
                     {"padding_mode", kOutside.at(static_cast<size_t>(sample.outside))},
                     {"align_corners", int64_t{sample.align_corners}}}));
}

void WriteRegionAlign(Exporter& out) {
  const auto& align = out.node().get<ops::RegionAlign>();
  out.Finish(out.Op("RoiAlign", {out.Input(0), out.Input(1), out.List(2)},
                    {{"output_height", align.height},
                     {"output_width", align.width},
                     {"sampling_ratio", align.points},
                     {"spatial_scale", align.scale},
                     {"coordinate_transformation_mode",
                      std::string_view(align.half_pixel ? "half_pixel" : "output_half_pixel")},
                     {"mode", std::string_view(align.takes_maximum ? "max" : "avg")}}));
}

void WriteRandom(Exporter& out) {
  const auto& random = out.node().get<ops::RandomNumbers>();
  // A negative seed has wrapped around, and a float could not hold what it became.
  const auto seed = static_cast<float>(static_cast<int32_t>(random.seed));
  out.Finish(out.Op(random.normal ? "RandomNormalLike" : "RandomUniformLike",
                    {out.Op("ConstantOfShape", {out.List(0)})}, {{"seed", seed}}));
}

constexpr auto kSignalSpellings = std::to_array<Spelling>({
    {&ops::kRecurrence, WriteRecurrence},
    {&ops::kFourier, WriteFourier},
    {&ops::kShortTimeFourier, WriteShortTimeFourier},
    {.op = &ops::kGridSample, .write = WriteGridSample, .opset = 20},
    {&ops::kRegionAlign, WriteRegionAlign},
    {&ops::kRandom, WriteRandom},
});

}  // namespace

std::span<const Spelling> SignalSpellings() { return kSignalSpellings; }

}  // namespace octavo::onnx
