#include "compare/gains.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "data/values.h"
#include "ops/elementwise/conversion.h"
#include "ops/kinds.h"
#include "ops/op.h"
#include "passes/fuse.h"
#include "quantize/measure/fidelity.h"

namespace octavo::report {
namespace {

// In dB. Fitting gains to the rounding errors of n weights removes only 1/n of the noise.
struct Evidence {
  double sqnr;
  double improvement;
};
constexpr Evidence kWeightEvidence{6, 2};
constexpr Evidence kValueEvidence{20, 10};
// A gain is taken for 1 within so many standard errors, but no further than rounding that
// compensates errors changes weights.
constexpr double kStandardErrors = 3;
constexpr double kRoundingGain = 0.03;
// Bias correction changes a bias by less.
constexpr double kLeastBiasGain = 1.25;
constexpr double kLargestGain = 0x1p60;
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
    if (!(gain > 1 / kLargestGain && gain < kLargestGain)) continue;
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

// Zero if the layer has no constant bias that stands for real values.
double RealBias(const Graph& graph, const Node& layer, size_t channel) {
  if (!layer.has_input(kBiasSlot)) return 0;
  const Value& bias = graph.values[layer.inputs[kBiasSlot]];
  const TensorType& type = bias.type;
  if (!bias.data || std::cmp_greater_equal(channel, type.shape.count())) return 0;
  const double stored = data::NumberAt({type.dtype, type.shape, bias.data->data()}, channel);
  if (type.dtype == DataType::kFloat32) return stored;
  const std::vector<float>& scales = type.quantization.scales;
  return scales.empty() ? 0 : stored * scales[channel % scales.size()];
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
  std::vector<float> gains = FitGains(before, after, channels, stretch, kWeightEvidence);
  std::vector<quantize::Energy> fits(gains.size());
  for (size_t index = 0; !gains.empty() && index < before.size(); ++index) {
    const size_t channel = index / stretch % channels;
    const double error = after[index] - double{before[index]} * gains[channel];
    fits[channel].signal += double{before[index]} * before[index];
    fits[channel].noise += error * error;
  }
  const double count = static_cast<double>(before.size()) / static_cast<double>(channels);
  for (size_t channel = 0; channel < gains.size(); ++channel) {
    const double doubt =
        kStandardErrors * std::sqrt(fits[channel].noise / fits[channel].signal / count);
    if (std::abs(gains[channel] - 1) < std::min(kRoundingGain, doubt)) gains[channel] = 1;
  }

  // A channel without weights is its bias alone.
  std::vector<bool> has_weights(channels);
  for (size_t index = 0; index < after.size(); ++index) {
    if (after[index] != 0) has_weights[index / stretch % channels] = true;
  }
  for (size_t channel = 0; channel < channels; ++channel) {
    const double bias = RealBias(original, original_layer, channel);
    if (has_weights[channel] || bias == 0) continue;
    const double gain = RealBias(quantized, quantized_layer, channel) / bias;
    if (!(gain > kLeastBiasGain && gain < kLargestGain)) continue;
    gains.resize(channels, 1);
    gains[channel] = static_cast<float>(gain);
  }
  return gains;
}

std::vector<float> GainsFromValues(std::span<const float> original, std::span<const float> rescaled,
                                   size_t channels) {
  if (original.size() < kFewestValuesPerGain * channels) return {};
  return FitGains(original, rescaled, channels, 1, kValueEvidence);
}

}  // namespace octavo::report
