#pragma once

#include <cstdint>

#include "ops/op.h"

// Reading an image between its pixels. Images and results have their channels second, as in ONNX.
namespace octavo::ops {

struct GridSample {
  enum class Filter : uint8_t { kLinear, kNearest, kCubic };
  enum class Outside : uint8_t { kZeros, kBorder, kReflection };

  Filter filter = Filter::kLinear;
  Outside outside = Outside::kZeros;
  // -1 and 1 are the centres of the outermost pixels, and not their edges.
  bool align_corners = false;
};

// Operands: image [N, C, ...] with 1 to 3 more axes; points [N, ..., axes] from -1 to 1, each with
// the last axis's coordinate first.
extern const OpDef kGridSample;

struct RegionAlign {
  int64_t height = 1;
  int64_t width = 1;
  // Points along each side of a cell, or 0 for about one to a pixel.
  int64_t points = 0;
  float scale = 1;
  bool half_pixel = true;
  // The largest weighted pixel, as ONNX defines it, in place of the mean.
  bool takes_maximum = false;
};

// Operands: image [N, C, H, W]; boxes [R, 4]; the int64 index of each box's image.
extern const OpDef kRegionAlign;

}  // namespace octavo::ops
