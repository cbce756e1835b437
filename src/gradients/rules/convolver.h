#pragma once

#include <cstdint>
#include <vector>

#include "gradients/operation.h"
#include "ops/layers/window.h"

namespace octavo::gradients {

// Where a weight is, in floats, for a product whose columns are contiguous.
struct WeightLayout {
  int64_t group = 0;
  int64_t tap = 0;
  // From one of the channels that are summed over to the next.
  int64_t channel = 0;
};

// The three products between a convolution's image, weights and result. Each is one contraction for
// a group of channels, so none needs an im2col copy.
class Convolver {
 public:
  struct Geometry {
    int64_t batch = 1;
    ops::PlacedWindow window;
    int64_t image_channels = 0;
    int64_t result_channels = 0;
    int64_t groups = 1;
    // With the result's channels contiguous, and with the image's.
    WeightLayout towards_result;
    WeightLayout towards_image;
  };

  Convolver(const Geometry& geometry, const kernels::TrainingKernels& kernels);

  // Adds to `result`, or sets it if there is a `bias`, and clamps it.
  void Convolve(const Frame& frame, const float* image, const float* weights, const float* bias,
                Bounds<float> bounds, float* result) const;
  // Adds each value of `result` to the pixels under its window, times their weights.
  void Spread(const Frame& frame, const float* result, const float* weights, float* image) const;
  // Adds to each weight the products of the values that it joins, in the layout `towards_result`.
  void Correlate(const Frame& frame, const float* image, const float* result, float* weights) const;

 private:
  using Offsets = std::vector<uint32_t>;

  // Images inside a border of zeros.
  struct Canvas {
    Shape image;
    Shape whole;
    int64_t top = 0;
    int64_t left = 0;

    const float* Stage(const Frame& frame, const float* pixels) const;
  };

  // With a stride, different pixels of the image lie under different taps. These lie under the
  // same.
  struct Phase {
    Offsets pixels;
    Offsets sources;
    Offsets source_steps;
    Offsets weight_steps;
  };

  void PlanWindows();
  void PlanPhase(int64_t row_phase, int64_t column_phase);

  Geometry geometry_;
  // All channels are then one contraction, in which each has its own sum.
  bool depthwise_;
  // The number of contractions, and the channels of the image and of the result that each takes.
  int64_t groups_;
  int64_t image_width_;
  int64_t result_width_;
  void (*contract_)(const kernels::Contraction&);

  Canvas image_canvas_;
  Canvas result_canvas_;
  // For each pixel of the result: where it is, and where its window starts on the image's canvas.
  Offsets pixels_;
  Offsets windows_;
  // For each tap and channel: where it is in a window, and where its weights are.
  Offsets taps_;
  Offsets tap_weights_;
  std::vector<Phase> phases_;
};

// So many floats as an offset of a contraction. Throws if it is too large for one.
uint32_t ToOffset(int64_t floats);

}  // namespace octavo::gradients
