#include "quantize/plan/weighted_layer.h"

#include <algorithm>
#include <cmath>

#include "ops/kinds.h"

namespace octavo::quantize {
namespace {

// Runtimes refuse, or round to zero, a smaller factor from a sum to the result.
constexpr double kSmallestMultiplier = 0x1p-30;

constexpr double kLargestBias = 0x1p31 * 0.999;

struct Channel {
  Range range;
  double absolute_sum = 0;
  float largest_pair = 0;
};

std::vector<Channel> MeasureChannels(const Value& weights, int axis) {
  std::vector<Channel> channels(weights.type.shape[axis]);
  ForEachStretch(weights, axis, [&](int64_t channel, std::span<const float> values) {
    channels[channel].range.Include(ConstantRange(weights, values));
    for (const float value : values) channels[channel].absolute_sum += std::abs(value);
    float& largest = channels[channel].largest_pair;
    for (size_t i = 1; i < values.size(); i += 2)
      largest = std::max(largest, std::abs(values[i - 1] + values[i]));
  });
  return channels;
}

// The furthest that a stored input can be from its zero point.
double LargestSteps(const Encoding& input) {
  const auto [lowest, highest] = IntegerBounds(input.dtype);
  const int32_t zero_point = input.quantization.zero_point();
  return std::max(zero_point - lowest, highest - zero_point);
}

// How many steps a sum of `taps` products may reach before its weights are rounded.
double SumLimit(const Encoding& input, int64_t taps) {
  // Runtimes hold 48 bits of a 64-bit sum. The margin covers rounding the scales to float32.
  const double limit = (input.dtype == DataType::kInt16 ? 0x1p47 : 0x1p31) * 0.999;
  // Rounding adds at most half a step to a weight, and at most doubles it.
  return std::max(limit - taps * LargestSteps(input) / 2, limit / 2);
}

}  // namespace

WeightFormat WeightFormatOf(const Node& node, const Plan& plan, size_t index,
                            std::span<const Grid> grids) {
  return {plan.four_bit[index], plan.per_channel, grids,
          plan.bounds_pairs && plan.types[index] == DataType::kInt8 && !plan.four_bit[index] &&
              IsLayer(node) && ChannelAxis(node) == 0};
}

WeightedLayer::WeightedLayer(const Graph& graph, const Node& node, const Encoding& input,
                             WeightFormat format)
    : input_type_(input.dtype),
      input_scale_(input.quantization.scale()),
      axis_(ChannelAxis(node)),
      four_bit_(format.four_bit) {
  const Value& weights = graph.values[node.inputs[kWeightsSlot]];
  const Value& bias = graph.values[node.inputs[kBiasSlot]];
  const std::vector<Channel> channels = MeasureChannels(weights, axis_);
  const double largest_input = LargestSteps(input) * input_scale_;
  const double limit = SumLimit(input, weights.type.shape.count() / std::ssize(channels));

  for (size_t index = 0; index < channels.size(); ++index) {
    const Channel& channel = channels[index];
    const double offset = ConstantRange(bias, bias.values<float>().subspan(index, 1)).magnitude();
    const double sum = channel.absolute_sum * largest_input + offset;
    // uint8 weights have a zero point, so their scale follows from the whole range, below.
    double fitting = input_type_ == DataType::kUint8
                         ? 0
                         : double{channel.range.magnitude()} / (four_bit_ ? 7 : INT8_MAX);
    // Rounding may add one step to a pair.
    if (format.bounds_pairs)
      fitting = std::max(fitting, channel.largest_pair / (kLargestPair - 0.5));
    if (!format.grids.empty()) fitting = format.grids[index % format.grids.size()].scale;
    // In ONNX, the bias has 32 bits beside any operand.
    const double safe = std::max(sum / limit, offset / kLargestBias) / input_scale_;
    scales_.push_back(std::max({fitting, safe, kFinestScale}));
    range_.Include(channel.range);
    largest_sum_ = std::max(largest_sum_, sum);
  }
  if (format.grids.size() == 1) {
    scales_ = {std::ranges::max(scales_)};
    // Then uint8 weights have the grid's own codes.
    range_.lowest = -format.grids[0].zero * format.grids[0].scale;
  } else if (input_type_ == DataType::kUint8) {
    scales_ = {std::max(std::ranges::max(scales_), CoveringScale(range_, DataType::kUint8))};
  } else if (!format.per_channel) {
    scales_ = {std::ranges::max(scales_)};
  }
}

double WeightedLayer::coarsest_step() const { return input_scale_ * std::ranges::max(scales_); }

WeightedLayer::Encodings WeightedLayer::Finish(const Encoding& result) const {
  const bool is_real = result.dtype == DataType::kFloat32;
  const double output_scale = is_real ? 0 : result.quantization.scale();
  const std::vector<int32_t> zeros(scales_.size());
  Encoding weights{DataType::kInt8, {{}, zeros, scales_.size() > 1 ? axis_ : 0, four_bit_}};
  Encoding bias{input_type_ == DataType::kInt16 ? DataType::kInt64 : DataType::kInt32, {{}, zeros}};
  for (const double finest : scales_) {
    const float scale =
        ToScale(std::max(finest, kSmallestMultiplier * output_scale / input_scale_));
    weights.quantization.scales.push_back(scale);
    bias.quantization.scales.push_back(ToScale(input_scale_ * scale));
  }
  if (input_type_ == DataType::kUint8) {
    weights = Cover(range_, weights.quantization.scale(), DataType::kUint8);
  }
  return {weights, is_real ? Encoding() : bias};
}

}  // namespace octavo::quantize
