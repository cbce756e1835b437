#include "runtime/layers/finisher.h"

#include <algorithm>
#include <bit>

#include "runtime/steps/stored.h"

namespace octavo {

using kernels::RescaleForm;

Finisher::Finisher(const Packer& packer, const Layer& layer, const Channels& channels)
    : kernels_(packer.kernels()),
      output_type_(*layer.output_type),
      layer_channels_(layer.output_channels),
      channels_(channels),
      stage_(layer.stage),
      has_real_results_(layer.has_real_results()),
      real_bounds_(layer.real_bounds),
      constants_(packer.Allocate(3 * channels.width * sizeof(int32_t))) {
  if (layer.is_float()) {
    for (int64_t position = 0; position < channels.count; ++position) {
      constants_.as<float>()[position] = layer.RealBias(ChannelAt(position));
    }
    return;
  }

  if (has_real_results_) {
    float* factors = constants_.as<float>() + channels.width;
    for (int64_t position = 0; position < channels.width; ++position) {
      const int64_t channel = ChannelAt(position);
      if (channel < 0) continue;
      factors[position] = stage_.SumStep(channel);
      factors[channels.width + position] = layer.RealBias(channel);
    }
    return;
  }

  int32_t* initial = constants_.as<int32_t>();
  if (output_type_.dtype == DataType::kInt32) {
    for (int64_t position = 0; position < channels.width; ++position) {
      const int64_t channel = ChannelAt(position);
      if (channel >= 0) initial[position] = static_cast<int32_t>(layer.IntegerBias(channel));
    }
    return;
  }

  range_ = RangeOf(output_type_, stage_.bounds);
  if (range_.lowest != range_.zero_point) form_ = RescaleForm::kSigned;
  const bool in_float = stage_.rounding == Rounding::kHalfEven && !layer.is_int16();
  int32_t* mantissas = initial + channels.width;
  int32_t* exponents = mantissas + channels.width;
  for (int64_t position = 0; position < channels.width; ++position) {
    const int64_t channel = ChannelAt(position);
    const Multiplier multiplier = channel < 0 ? Multiplier{} : (*layer.multipliers)[channel];
    const int64_t bias = channel < 0 ? 0 : layer.IntegerBias(channel);
    mantissas[position] =
        in_float ? std::bit_cast<int32_t>(ops::AsFloat(multiplier)) : multiplier.mantissa;
    exponents[position] = multiplier.mantissa == 0 ? -1 : multiplier.exponent;
    if (exponents[position] >= 0) form_ = RescaleForm::kRaised;
    if (layer.is_int16()) {
      wide_bias_.push_back(bias);
    } else {
      initial[position] = static_cast<int32_t>(bias);
    }
  }
  if (in_float) form_ = RescaleForm::kFloat;
}

int64_t Finisher::ChannelAt(int64_t position) const {
  if (channels_.paired) position = kernels::PairedChannel(position, kernels_.lanes);
  return position < channels_.count ? (channels_.first + position) % layer_channels_ : -1;
}

void Finisher::SubtractFromInitial(int64_t position, int64_t amount) {
  int32_t& initial = constants_.as<int32_t>()[position];
  initial = static_cast<int32_t>(initial - amount);
}

void Finisher::Finish(const Sums& sums, std::byte* pixel, int64_t stride) const {
  if (has_real_results_) {
    FinishReals(sums, reinterpret_cast<float*>(pixel) + channels_.first, stride);
  } else if (output_type_.dtype == DataType::kInt32 && channels_.paired) {
    CopyPairedSums(sums, reinterpret_cast<int32_t*>(pixel) + channels_.first, stride);
  } else if (output_type_.dtype == DataType::kFloat32 || output_type_.dtype == DataType::kInt32) {
    kernels_.output.floats(reinterpret_cast<const float*>(sums.data), sums.stride, sums.rows,
                           channels_.count, reinterpret_cast<float*>(pixel) + channels_.first,
                           stride);
  } else if (output_type_.dtype == DataType::kInt16) {
    FinishInt16(sums, reinterpret_cast<int16_t*>(pixel) + channels_.first, stride);
  } else {
    FinishBytes(sums, reinterpret_cast<uint8_t*>(pixel) + channels_.first, stride);
  }
}

void Finisher::CopyPairedSums(const Sums& sums, int32_t* output, int64_t stride) const {
  for (int64_t position = 0; position < channels_.width; ++position) {
    const int64_t column = kernels::PairedChannel(position, kernels_.lanes);
    if (column >= channels_.count) continue;
    const auto* source = reinterpret_cast<const int32_t*>(sums.data) + position;
    for (int64_t row = 0; row < sums.rows; ++row)
      output[row * stride + column] = source[row * sums.stride];
  }
}

void Finisher::FinishReals(const Sums& sums, float* output, int64_t stride) const {
  const float* factors = constants_.as<float>() + channels_.width;
  kernels_.output.reals({.sums = reinterpret_cast<const int32_t*>(sums.data),
                         .sum_stride = sums.stride,
                         .parts = sums.parts,
                         .part_stride = sums.part_stride,
                         .rows = sums.rows,
                         .channels = channels_.count,
                         .factors = factors,
                         .bias = factors + channels_.width,
                         .paired = channels_.paired,
                         .lowest = real_bounds_.lowest,
                         .highest = real_bounds_.highest,
                         .output = output,
                         .output_stride = stride});
}

void Finisher::FinishBytes(const Sums& sums, uint8_t* output, int64_t stride) const {
  const int32_t* mantissas = constants_.as<int32_t>() + channels_.width;
  const bool whole_row = channels_.width > kernels_.product.panel_vectors * kernels_.lanes;
  const int64_t most = whole_row ? channels_.count : 2 * kernels_.lanes;
  for (int64_t done = 0; done < channels_.count; done += most) {
    (whole_row ? kernels_.output.byte_row
               : kernels_.output.bytes)({.sums = reinterpret_cast<const int32_t*>(sums.data) + done,
                                         .sum_stride = sums.stride,
                                         .rows = sums.rows,
                                         .channels = std::min(most, channels_.count - done),
                                         .mantissas = mantissas + done,
                                         .exponents = mantissas + channels_.width + done,
                                         .form = form_,
                                         .paired = channels_.paired,
                                         .range = range_,
                                         .output = output + done,
                                         .output_stride = stride});
  }
}

void Finisher::FinishInt16(const Sums& sums, int16_t* output, int64_t stride) const {
  const int32_t* mantissas = constants_.as<int32_t>() + channels_.width;
  const ops::OutputStage stage = stage_;
  for (int64_t position = 0; position < channels_.width; ++position) {
    const int64_t column =
        channels_.paired ? kernels::PairedChannel(position, kernels_.lanes) : position;
    if (column >= channels_.count) continue;
    const Multiplier multiplier{mantissas[position], mantissas[channels_.width + position]};
    const auto* row = reinterpret_cast<const int32_t*>(sums.data) + position;
    for (int64_t r = 0; r < sums.rows; ++r, row += sums.stride) {
      uint64_t sum = wide_bias_[position] + static_cast<uint64_t>(row[0]);
      for (int64_t part = 1; part < sums.parts; ++part) sum += row[part * sums.part_stride];
      output[r * stride + column] =
          static_cast<int16_t>(stage.Apply(static_cast<int64_t>(sum), multiplier));
    }
  }
}

}  // namespace octavo
