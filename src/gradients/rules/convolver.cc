#include "gradients/rules/convolver.h"

#include <algorithm>
#include <set>
#include <utility>

#include "base/error.h"

namespace octavo::gradients {
namespace {

uint32_t PixelOffset(const Shape& images, int64_t image, int64_t y, int64_t x) {
  return ToOffset(((image * images[1] + y) * images[2] + x) * images[3]);
}

int64_t ImageExtent(const ops::WindowAxis& axis) {
  return axis.pad_before + std::max(axis.input, axis.Source(axis.output - 1, axis.taps - 1) + 1);
}

// How many positions of the result a tap reaches back from the first tap's.
int64_t TapLag(const ops::WindowAxis& axis, int64_t tap) {
  return tap * axis.dilation / axis.stride;
}

int64_t ResultExtent(const ops::WindowAxis& axis) {
  return TapLag(axis, axis.taps - 1) +
         std::max(axis.output, (axis.input - 1 + axis.pad_before) / axis.stride + 1);
}

int64_t TapPhase(const ops::WindowAxis& axis, int64_t tap) {
  return tap * axis.dilation % axis.stride;
}

std::set<int64_t> TapPhases(const ops::WindowAxis& axis) {
  std::set<int64_t> phases;
  for (int64_t tap = 0; tap < axis.taps; ++tap) phases.insert(TapPhase(axis, tap));
  return phases;
}

// The first position of the image that lies under the taps of a phase.
int64_t FirstOfPhase(const ops::WindowAxis& axis, int64_t phase) {
  return (phase + axis.stride - axis.pad_before % axis.stride) % axis.stride;
}

}  // namespace

uint32_t ToOffset(int64_t floats) {
  if (floats > UINT32_MAX / int64_t{sizeof(float)})
    Fail("a tensor of over 4 GiB is too large to train");
  return static_cast<uint32_t>(floats * sizeof(float));
}

const float* Convolver::Canvas::Stage(const Frame& frame, const float* pixels) const {
  if (image == whole) return pixels;
  float* const staged = frame.Scratch<float>(whole.count()).data();
  const int64_t row_size = image[2] * image[3];
  for (int64_t index = 0; index < image[0]; ++index) {
    for (int64_t y = 0; y < image[1]; ++y, pixels += row_size) {
      std::copy_n(pixels, row_size,
                  staged + PixelOffset(whole, index, top + y, left) / sizeof(float));
    }
  }
  return staged;
}

Convolver::Convolver(const Geometry& geometry, const kernels::TrainingKernels& kernels)
    : geometry_(geometry),
      depthwise_(geometry.groups == geometry.image_channels &&
                 geometry.groups == geometry.result_channels && geometry.towards_image.group == 1 &&
                 geometry.towards_result.group == 1),
      groups_(depthwise_ ? 1 : geometry.groups),
      image_width_(geometry.image_channels / groups_),
      result_width_(geometry.result_channels / groups_),
      contract_(depthwise_ ? kernels.contract_channels : kernels.contract) {
  const auto& [rows, columns] = geometry.window;
  image_canvas_ = {
      {geometry.batch, rows.input, columns.input, geometry.image_channels},
      {geometry.batch, ImageExtent(rows), ImageExtent(columns), geometry.image_channels},
      rows.pad_before,
      columns.pad_before};
  result_canvas_ = {
      {geometry.batch, rows.output, columns.output, geometry.result_channels},
      {geometry.batch, ResultExtent(rows), ResultExtent(columns), geometry.result_channels},
      TapLag(rows, rows.taps - 1),
      TapLag(columns, columns.taps - 1)};
  ToOffset(std::max(image_canvas_.whole.count(), result_canvas_.whole.count()));
  PlanWindows();
  for (const int64_t row_phase : TapPhases(rows)) {
    for (const int64_t column_phase : TapPhases(columns)) PlanPhase(row_phase, column_phase);
  }
}

void Convolver::PlanWindows() {
  const auto& [rows, columns] = geometry_.window;
  for (int64_t image = 0; image < geometry_.batch; ++image) {
    for (int64_t y = 0; y < rows.output; ++y) {
      for (int64_t x = 0; x < columns.output; ++x) {
        pixels_.push_back(PixelOffset(result_canvas_.image, image, y, x));
        windows_.push_back(
            PixelOffset(image_canvas_.whole, image, y * rows.stride, x * columns.stride));
      }
    }
  }
  const WeightLayout& layout = geometry_.towards_result;
  for (int64_t tap = 0; tap < rows.taps * columns.taps; ++tap) {
    const uint32_t pixel = PixelOffset(image_canvas_.whole, 0, tap / columns.taps * rows.dilation,
                                       tap % columns.taps * columns.dilation);
    for (int64_t channel = 0; channel < geometry_.image_channels / geometry_.groups; ++channel) {
      taps_.push_back(pixel + ToOffset(channel));
      tap_weights_.push_back(ToOffset(tap * layout.tap + channel * layout.channel));
    }
  }
}

void Convolver::PlanPhase(int64_t row_phase, int64_t column_phase) {
  const auto& [rows, columns] = geometry_.window;
  Phase phase;
  for (int64_t image = 0; image < geometry_.batch; ++image) {
    for (int64_t y = FirstOfPhase(rows, row_phase); y < rows.input; y += rows.stride) {
      for (int64_t x = FirstOfPhase(columns, column_phase); x < columns.input;
           x += columns.stride) {
        phase.pixels.push_back(PixelOffset(image_canvas_.image, image, y, x));
        phase.sources.push_back(PixelOffset(result_canvas_.whole, image,
                                            (y + rows.pad_before) / rows.stride,
                                            (x + columns.pad_before) / columns.stride));
      }
    }
  }
  const WeightLayout& layout = geometry_.towards_image;
  for (int64_t tap = 0; tap < rows.taps * columns.taps; ++tap) {
    const int64_t tap_y = tap / columns.taps;
    const int64_t tap_x = tap % columns.taps;
    if (TapPhase(rows, tap_y) != row_phase || TapPhase(columns, tap_x) != column_phase) continue;
    const uint32_t pixel =
        PixelOffset(result_canvas_.whole, 0, result_canvas_.top - TapLag(rows, tap_y),
                    result_canvas_.left - TapLag(columns, tap_x));
    for (int64_t channel = 0; channel < geometry_.result_channels / geometry_.groups; ++channel) {
      phase.source_steps.push_back(pixel + ToOffset(channel));
      phase.weight_steps.push_back(ToOffset(tap * layout.tap + channel * layout.channel));
    }
  }
  phases_.push_back(std::move(phase));
}

void Convolver::Convolve(const Frame& frame, const float* image, const float* weights,
                         const float* bias, Bounds<float> bounds, float* result) const {
  const float* staged = image_canvas_.Stage(frame, image);
  for (int64_t group = 0; group < groups_; ++group) {
    contract_({staged + group * image_width_, windows_.data(), taps_.data(),
               weights + group * geometry_.towards_result.group, tap_weights_.data(),
               result + group * result_width_, pixels_.data(), std::ssize(pixels_),
               std::ssize(taps_), result_width_, bias ? bias + group * result_width_ : nullptr,
               bounds.lowest, bounds.highest});
  }
}

void Convolver::Spread(const Frame& frame, const float* result, const float* weights,
                       float* image) const {
  const float* staged = result_canvas_.Stage(frame, result);
  for (int64_t group = 0; group < groups_; ++group) {
    for (const Phase& phase : phases_) {
      contract_({staged + group * result_width_, phase.sources.data(), phase.source_steps.data(),
                 weights + group * geometry_.towards_image.group, phase.weight_steps.data(),
                 image + group * image_width_, phase.pixels.data(), std::ssize(phase.pixels),
                 std::ssize(phase.source_steps), image_width_});
    }
  }
}

void Convolver::Correlate(const Frame& frame, const float* image, const float* result,
                          float* weights) const {
  const float* staged = image_canvas_.Stage(frame, image);
  for (int64_t group = 0; group < groups_; ++group) {
    contract_({staged + group * image_width_, taps_.data(), windows_.data(),
               result + group * result_width_, pixels_.data(),
               weights + group * geometry_.towards_result.group, tap_weights_.data(),
               std::ssize(taps_), std::ssize(pixels_), result_width_});
  }
}

}  // namespace octavo::gradients
