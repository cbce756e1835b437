#include "report/gains.h"

#include <algorithm>
#include <cmath>

#include "ops/conversion.h"
#include "ops/op.h"
#include "passes/fuse.h"
#include "quantize/fidelity.h"

namespace octavo::report {
namespace {

// In dB. Fitting gains to the rounding errors of n weights removes only 1/n of the noise.
struct Evidence {
  double sqnr;
  double improvement;
};
constexpr Evidence kWeightEvidence{6, 2};
constexpr Evidence kValueEvidence{20, 10};
constexpr size_t kFewestValuesPerGain = 8;

// Least squares, where element i is in channel i / stretch % channels.
std::vector<float> FitGains(std::span<const float> original, std::span<const float> rescaled,
                            size_t channels, size_t stretch, Evidence needed) {
  std::vector<double> products(channels);
  std::vector<double> squares(channels);
  for (size_t index = 0, channel = 0; index < original.size();) {
    for (const size_t end = index + stretch; index < end; ++index) {
      products[channel] += double{original[index]} * rescaled[index];
      squares[channel] += double{original[index]} * original[index];
    }
    if (++channel == channels) channel = 0;
  }
  quantize::Energy plain;
  plain.Add(rescaled, original);
  quantize::Energy fitted{plain.signal, plain.signal};
  std::vector<float> gains(channels, 1);
  for (size_t channel = 0; channel < channels; ++channel) {
    const double gain = products[channel] / squares[channel];
    if (!(gain > 0x1p-60 && gain < 0x1p60)) continue;
    gains[channel] = static_cast<float>(gain);
    fitted.noise = std::max(fitted.noise - gain * products[channel], 0.0);
  }
  // Beyond this, what the gains explain is the rounding of floats.
  constexpr double kExact = 100;
  const double to_beat = std::max(needed.sqnr, plain.sqnr_db() + needed.improvement);
  if (std::min(fitted.sqnr_db(), kExact) < to_beat) gains.clear();
  return gains;
}

// Empty unless the layer has constant weights.
std::vector<float> RealWeights(const Graph& graph, const Node& layer) {
  if (layer.op->scales != ScaleRule::kWeighted) return {};
  const Value& weights = graph.values[layer.inputs[kWeightsSlot]];
  if (!weights.data) return {};
  std::vector<float> reals(weights.type.shape.count());
  if (weights.type.dtype == DataType::kFloat32) {
    std::ranges::copy(weights.values<float>(), reals.begin());
  } else {
    ops::Dequantize({&weights.type, weights.data->data()}, reals);
  }
  return reals;
}

}  // namespace

std::vector<float> GainsFromWeights(const Graph& original, const Node& original_layer,
                                    const Graph& quantized, const Node& quantized_layer,
                                    std::span<const float> input_gains) {
  if (original_layer.op != quantized_layer.op) return {};
  std::vector<float> before = RealWeights(original, original_layer);
  const std::vector<float> after = RealWeights(quantized, quantized_layer);
  if (before.empty() || before.size() != after.size()) return {};

  const Shape& shape = quantized.values[quantized_layer.inputs[kWeightsSlot]].type.shape;
  const bool depthwise = ChannelAxis(quantized_layer) != 0;
  const size_t channels = shape[ChannelAxis(quantized_layer)];
  const size_t stretch = depthwise ? 1 : before.size() / channels;
  const size_t depth = depthwise ? 1 : shape.back();
  const size_t groups = std::max<size_t>(input_gains.size() / depth, 1);
  for (size_t index = 0; !input_gains.empty() && index < before.size(); ++index) {
    const size_t group = index / stretch % channels * groups / channels;
    before[index] /= input_gains[(group * depth + index % depth) % input_gains.size()];
  }
  return FitGains(before, after, channels, stretch, kWeightEvidence);
}

std::vector<float> GainsFromValues(std::span<const float> original, std::span<const float> rescaled,
                                   size_t channels) {
  if (original.size() < kFewestValuesPerGain * channels) return {};
  return FitGains(original, rescaled, channels, 1, kValueEvidence);
}

}  // namespace octavo::report
