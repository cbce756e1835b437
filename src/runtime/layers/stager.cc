#include "runtime/layers/stager.h"

#include <algorithm>
#include <cstring>

#include "base/arithmetic.h"

namespace octavo {
namespace {

// The values may be the last part of the output, since each is read before it is overwritten.
template <class T>
void Repeat(const std::byte* values, int64_t count, int64_t copies, std::byte* output) {
  for (int64_t i = 0; i < count; ++i) {
    const T value = reinterpret_cast<const T*>(values)[i];
    for (int64_t copy = 0; copy < copies; ++copy)
      reinterpret_cast<T*>(output)[i * copies + copy] = value;
  }
}

}  // namespace

Stager::Stager(const kernels::KernelSet& kernels, const Layer& layer, OperandForm form,
               int64_t output_columns, int64_t copies)
    : kernels_(kernels.staging),
      form_(form),
      input_type_(layer.input_type->dtype),
      input_zero_point_(static_cast<int16_t>(layer.input_type->quantization.zero_point())),
      rows_(layer.rows),
      columns_(layer.columns),
      channels_(layer.input_channels),
      copies_(copies),
      input_pixel_bytes_(channels_ * static_cast<int64_t>(SizeOf(input_type_))),
      width_(Reach(columns_, output_columns)) {
  if (OperandBytes(form) > 1) return;
  const bool wants_signed = form == OperandForm::kSignedBytes;
  zero_ = input_zero_point_;
  if (wants_signed != (input_type_ == DataType::kInt8)) {
    flip_ = kernels::kSignFlip;
    zero_ += wants_signed ? -kernels::kSignFlip : kernels::kSignFlip;
  }
}

bool Stager::IsWorthwhile(const Layer& layer) {
  constexpr double kMostElements = 1 << 26;
  const auto height = static_cast<double>(Reach(layer.rows, 1));
  const auto width = static_cast<double>(Reach(layer.columns, layer.columns.output));
  const int64_t channels = layer.group_inputs() == 1 ? layer.output_channels : layer.input_channels;
  return height * width * static_cast<double>(channels) <= kMostElements;
}

int64_t Stager::BandBytes(int64_t output_rows) const {
  return RoundUp(Reach(rows_, output_rows) * row_bytes() + kernels::kSlack, kCacheLine);
}

bool Stager::changes_nothing() const {
  return flip_ == 0 && pixel_bytes() == input_pixel_bytes_ && rows_.pad_before == 0 &&
         columns_.pad_before == 0 && width_ == columns_.input &&
         Reach(rows_, rows_.output) <= rows_.input;
}

const std::byte* Stager::InPlace(const std::byte* input, int64_t image, int64_t first_row) const {
  return input + (image * rows_.input + rows_.Source(first_row, 0)) * row_bytes();
}

void Stager::Stage(const std::byte* input, int64_t image, int64_t first_row, int64_t output_rows,
                   std::byte* band) const {
  const int64_t top = rows_.Source(first_row, 0);
  const int64_t height = Reach(rows_, output_rows);
  const int64_t above = std::clamp<int64_t>(-top, 0, height);
  const int64_t inside = std::clamp<int64_t>(rows_.input - top, above, height) - above;
  const int64_t left = std::min(columns_.pad_before, width_);
  const int64_t middle = std::min(columns_.input, width_ - left);
  if (inside == 0) return Pad(height * width_, band);

  const int64_t input_row_bytes = columns_.input * input_pixel_bytes_;
  input += (image * rows_.input + top + above) * input_row_bytes;
  const auto at = [&](int64_t y, int64_t x) { return band + (y * width_ + x) * pixel_bytes(); };
  Pad(above * width_ + left, band);
  if (middle == width_ && middle == columns_.input) {
    Convert(input, inside * width_, at(above, 0));
  } else {
    for (int64_t y = above; y < above + inside; ++y, input += input_row_bytes) {
      if (y > above) Pad(width_ - middle, at(y - 1, left + middle));
      Convert(input, middle, at(y, left));
    }
  }
  Pad((height - above - inside + 1) * width_ - left - middle,
      at(above + inside - 1, left + middle));
}

void Stager::Convert(const std::byte* input, int64_t pixels, std::byte* output) const {
  const int64_t count = pixels * channels_;
  const int64_t size = OperandBytes(form_);
  std::byte* converted = output + (copies_ - 1) * count * size;
  auto* words = reinterpret_cast<int16_t*>(converted);
  if (flip_ != 0) {
    kernels_.flip(reinterpret_cast<const uint8_t*>(input), count, flip_,
                  reinterpret_cast<uint8_t*>(converted));
  } else if (channels_ * size == input_pixel_bytes_) {
    std::memcpy(converted, input, count * size);
  } else if (input_type_ == DataType::kInt8) {
    kernels_.widen_int8(reinterpret_cast<const int8_t*>(input), count, input_zero_point_, words);
  } else {
    kernels_.widen_uint8(reinterpret_cast<const uint8_t*>(input), count, input_zero_point_, words);
  }
  if (copies_ == 1) return;
  (size == 1   ? Repeat<int8_t>
   : size == 2 ? Repeat<int16_t>
               : Repeat<float>)(converted, count, copies_, output);
}

void Stager::Pad(int64_t pixels, std::byte* output) const {
  if (pixels > 0) std::memset(output, zero_, pixels * pixel_bytes());
}

}  // namespace octavo
