#include "ops/layers/sampling.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "base/error.h"
#include "base/interruption.h"
#include "ops/movement/gather.h"
#include "ops/movement/movement.h"

namespace octavo::ops {
namespace {

constexpr int kMostSampledAxes = 3;

// The pixels that make up one point, as offsets within a channel.
template <size_t kMostTaps>
struct WeightedPixels {
  std::array<int64_t, kMostTaps> offsets{};
  std::array<float, kMostTaps> weights{};
  size_t count = 0;

  void Add(int64_t offset, float weight) {
    offsets[count] = offset;
    weights[count++] = weight;
  }

  // Pairs each of these with each of `inner`, which lie along the next axis of so many pixels.
  template <size_t kInnerTaps>
  void Cross(const WeightedPixels<kInnerTaps>& inner, int64_t size) {
    for (size_t i = count; i-- > 0;) {
      const int64_t offset = offsets[i] * size;
      const float weight = weights[i];
      for (size_t j = 0; j < inner.count; ++j) {
        offsets[i * inner.count + j] = offset + inner.offsets[j];
        weights[i * inner.count + j] = weight * inner.weights[j];
      }
    }
    count *= inner.count;
  }

  float Sum(const float* channel) const {
    float sum = 0;
    for (size_t i = 0; i < count; ++i) sum += weights[i] * channel[offsets[i]];
    return sum;
  }
};

// Enough for a cubic filter along one axis, and for a linear one along two.
using PixelBlend = WeightedPixels<4>;
using VolumeBlend = WeightedPixels<64>;

void InferGridSample(const GridSample& /*attributes*/, Inference& types) {
  const Sizes image = types.InputSizes(0, "image", {.types = DataType::kFloat32});
  const int rank = static_cast<int>(image.size());
  const Sizes grid = types.InputSizes(1, "grid", {rank, DataType::kFloat32});
  if (rank < 3 || rank > 2 + kMostSampledAxes ||
      !types.Allows(Same(image[0], grid[0]) & Same(grid.back(), rank - 2) &
                    AtMost(1, Volume(AxesFrom(image, 2))))) {
    Fail("a grid of shape {} does not fit an image of shape {}", ToString(grid), ToString(image));
  }
  types.SetOutput(0, DataType::kFloat32, Joined(Axes(image, 0, 2), Axes(grid, 1, rank - 1)));
}

float Reflected(float x, float lowest, float highest) {
  const float span = highest - lowest;
  if (span == 0) return lowest;
  const float within = std::fmod(std::abs(x - lowest), 2 * span);
  return lowest + (within > span ? 2 * span - within : within);
}

float CubicWeight(float distance) {
  constexpr float kSharpness = -0.75F;
  const float d = std::abs(distance);
  return d <= 1 ? ((kSharpness + 2) * d - (kSharpness + 3)) * d * d + 1
                : ((d - 5) * d + 8) * d * kSharpness - 4 * kSharpness;
}

PixelBlend BlendAlong(const GridSample& how, float coordinate, int64_t size) {
  using enum GridSample::Filter;
  constexpr float kFar = 0x1p23F;
  const auto last = static_cast<float>(size - 1);
  const float margin = how.align_corners ? 0 : 0.5F;
  float x = ((coordinate + 1) * (last + 2 * margin) - 2 * margin) / 2;
  x = std::isnan(x) ? -kFar : std::clamp(x, -kFar, kFar);
  const float first = how.filter == kNearest ? std::nearbyint(x)
                                             : std::floor(x) - (how.filter == kCubic ? 1.0F : 0.0F);
  PixelBlend blend;
  for (int tap = 0; tap < (how.filter == kCubic ? 4 : how.filter == kLinear ? 2 : 1); ++tap) {
    float at = first + static_cast<float>(tap);
    const float weight = how.filter == kCubic    ? CubicWeight(at - x)
                         : how.filter == kLinear ? 1 - std::abs(at - x)
                                                 : 1;
    if (how.outside == GridSample::Outside::kZeros && (at < 0 || at > last)) continue;
    if (how.outside == GridSample::Outside::kReflection) at = Reflected(at, -margin, last + margin);
    blend.Add(std::clamp<int64_t>(static_cast<int64_t>(at), 0, size - 1), weight);
  }
  return blend;
}

void GridSampleReference(const GridSample& how, const Call& call) {
  const Shape& shape = call.Input(0).shape();
  const int axes = shape.rank() - 2;
  const int64_t area = AxesFrom(shape, 2).count();
  const int64_t points = AxesFrom(call.Output().shape(), 2).count();
  const float* coordinates = call.Input(1).values<float>().data();
  VolumeBlend blend;
  for (int64_t item = 0; item < shape[0]; ++item) {
    const float* image = &call.Input(0).values<float>()[item * shape[1] * area];
    float* results = &call.Output().values<float>()[item * shape[1] * points];
    for (int64_t point = 0; point < points; ++point, coordinates += axes) {
      blend.count = 0;
      blend.Add(0, 1);
      for (int axis = 0; axis < axes; ++axis) {
        const int64_t size = shape[2 + axis];
        blend.Cross(BlendAlong(how, coordinates[axes - 1 - axis], size), size);
      }
      for (int64_t c = 0; c < shape[1]; ++c)
        results[c * points + point] = blend.Sum(image + c * area);
    }
  }
}

constexpr int64_t kMostPointsOnSide = 256;

void InferRegionAlign(const RegionAlign& align, Inference& types) {
  const Sizes image = types.InputSizes(0, "image", {4, DataType::kFloat32});
  const Sizes boxes = types.InputSizes(1, "boxes", {2, DataType::kFloat32});
  const Sizes owners = types.InputSizes(2, "batch indices", {1, kIndices});
  if (!types.Allows(Same(boxes[1], 4) & Same(boxes[0], owners[0]) &
                    AtMost(1, image[2] * image[3]))) {
    Fail("boxes of shape {} do not fit {} batch indices and an image of shape {}", ToString(boxes),
         ToString(owners[0]), ToString(image));
  }
  if (std::min(align.height, align.width) < 1 || align.points < 0 ||
      std::max({align.height, align.width, int64_t{1}}) >
          kMostPointsOnSide / std::max<int64_t>(align.points, 1)) {
    Fail("it must sample 1 to {} points along each side of a box", kMostPointsOnSide);
  }
  types.SetOutput(0, DataType::kFloat32, {boxes[0], image[1], align.height, align.width});
}

// The points along one side of a box.
class BoxSide {
 public:
  BoxSide(const RegionAlign& align, float from, float to, int64_t cells, int64_t size)
      : size_(size), start_(from * align.scale - (align.half_pixel ? 0.5F : 0)) {
    float length = to * align.scale - (align.half_pixel ? 0.5F : 0) - start_;
    if (!align.half_pixel) length = std::max(length, 1.0F);
    cell_ = length / static_cast<float>(cells);
    if (align.points == 0 && !(length <= static_cast<float>(kMostPointsOnSide + 4 * size)))
      Fail("a box is {} pixels long, far more than the image", length);
    points_ =
        align.points > 0 ? align.points : static_cast<int64_t>(std::ceil(std::max(cell_, 0.0F)));
  }

  int64_t points() const { return points_; }

  PixelBlend At(int64_t cell, int64_t point) const {
    const float x = start_ + static_cast<float>(cell) * cell_ +
                    (static_cast<float>(point) + 0.5F) * cell_ / static_cast<float>(points_);
    PixelBlend blend;
    if (!(x >= -1 && x <= static_cast<float>(size_))) return blend;
    const float within = std::clamp(x, 0.0F, static_cast<float>(size_ - 1));
    const int64_t low = std::min(static_cast<int64_t>(within), size_ - 1);
    blend.Add(low, 1 - (within - static_cast<float>(low)));
    blend.Add(std::min(low + 1, size_ - 1), within - static_cast<float>(low));
    return blend;
  }

 private:
  int64_t size_;
  float start_;
  float cell_;
  int64_t points_;
};

float LargestTerm(const PixelBlend& blend, const float* channel) {
  float largest = blend.count == 0 ? 0 : -INFINITY;
  for (size_t i = 0; i < blend.count; ++i)
    largest = std::max(largest, blend.weights[i] * channel[blend.offsets[i]]);
  return largest;
}

void RegionAlignReference(const RegionAlign& align, const Call& call) {
  const Shape& shape = call.Input(0).shape();
  const int64_t area = shape[2] * shape[3];
  const int64_t cells = align.height * align.width;
  const std::span<float> totals = call.Scratch<float>(shape[1]);
  for (int64_t index = 0; index < call.Output().shape()[0]; ++index) {
    const float* box = &call.Input(1).values<float>()[4 * index];
    const float* image =
        &call.Input(0)
             .values<float>()[CheckedIndex(call.Input(2), index, shape[0]) * shape[1] * area];
    const BoxSide rows(align, box[1], box[3], align.height, shape[2]);
    const BoxSide columns(align, box[0], box[2], align.width, shape[3]);
    const int64_t points = rows.points() * columns.points();
    for (int64_t cell = 0; cell < cells; ++cell) {
      Interruption::Check();
      std::ranges::fill(totals, align.takes_maximum && points > 0 ? -INFINITY : 0);
      for (int64_t point = 0; point < points; ++point) {
        PixelBlend blend = rows.At(cell / align.width, point / columns.points());
        blend.Cross(columns.At(cell % align.width, point % columns.points()), shape[3]);
        for (int64_t c = 0; c < shape[1]; ++c) {
          totals[c] = align.takes_maximum
                          ? std::max(totals[c], LargestTerm(blend, image + c * area))
                          : totals[c] + blend.Sum(image + c * area);
        }
      }
      const auto divisor =
          static_cast<float>(align.takes_maximum ? 1 : std::max<int64_t>(points, 1));
      for (int64_t c = 0; c < shape[1]; ++c)
        call.Output().values<float>()[(index * shape[1] + c) * cells + cell] = totals[c] / divisor;
    }
  }
}

}  // namespace

constexpr OpDef kGridSample = DefineOp<GridSample, InferGridSample, GridSampleReference>(
    {.name = "GRID_SAMPLE", .types = DataType::kFloat32});

constexpr OpDef kRegionAlign = DefineOp<RegionAlign, InferRegionAlign, RegionAlignReference>(
    {.name = "REGION_ALIGN", .types = DataType::kFloat32});

}  // namespace octavo::ops
