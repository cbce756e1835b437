#include <algorithm>
#include <array>
#include <cmath>
#include <optional>
#include <vector>

#include "base/error.h"
#include "formats/onnx/read/importer.h"
#include "formats/onnx/read/steps.h"
#include "ops/elementwise/binary.h"
#include "ops/elementwise/unary.h"
#include "ops/layers/interpolation.h"
#include "ops/layers/resize.h"
#include "ops/movement/slice.h"
#include "ops/reduction/reduction.h"

namespace octavo::onnx {
namespace {

using Coordinates = ops::Interpolation::Coordinates;
using Filter = ops::Interpolation::Filter;

// What becomes of one axis. The file gives the size or the scale, and the other follows.
struct ResizedAxis {
  // Lists of one entry.
  ValueId size = kAbsent;
  ValueId scale = kAbsent;
  // The scale, if the file gives it as a constant.
  std::optional<float> given_scale;
  // It keeps its size and its values in every run.
  bool is_kept = false;

  bool has_whole_scale() const {
    return given_scale && *given_scale >= 1 && *given_scale <= INT16_MAX &&
           *given_scale == std::floor(*given_scale);
  }
};

struct ResizeTarget {
  std::vector<ResizedAxis> axes;
  bool by_scales = false;
};

Size OnlyEntry(const Importer& node, ValueId list) { return node.facts().elements(list)->front(); }

ResizedAxis ScaledAxis(Importer& node, ValueId old_size, ValueId scale) {
  ResizedAxis axis{.scale = scale, .given_scale = node.ConstantFloat(scale)};
  axis.is_kept = axis.given_scale == 1.0F;
  // Sizes stay formulas in integer arithmetic, which the usual scales allow.
  constexpr int64_t kParts = 16;
  const float parts = axis.given_scale.value_or(0) * kParts;
  if (axis.has_whole_scale()) {
    axis.size = Times(node, old_size, CastTo(node, scale, DataType::kInt64));
  } else if (parts >= 1 && parts <= kParts * kParts && parts == std::floor(parts)) {
    const ValueId total = Times(node, old_size, node.Integer(static_cast<int64_t>(parts)));
    axis.size = Over(node, total, node.Integer(kParts));
  } else {
    axis.size = CastTo(node, Times(node, CastTo(node, old_size, DataType::kFloat32), scale),
                       DataType::kInt64);
  }
  return axis;
}

ResizedAxis SizedAxis(Importer& node, ValueId old_size, ValueId size) {
  const ValueId real_size = CastTo(node, size, DataType::kFloat32);
  return {.size = size,
          .scale = Over(node, real_size, CastTo(node, old_size, DataType::kFloat32)),
          .is_kept = Same(OnlyEntry(node, size), OnlyEntry(node, old_size)).surely()};
}

// Gives the listed axes, or else all, the one scale that `reduction` makes of their own.
void ShareOneScale(Importer& node, const OpDef& reduction, ValueId axes, ResizeTarget& target) {
  const int rank = static_cast<int>(target.axes.size());
  std::vector<int64_t> listed =
      axes == kAbsent ? Count(0, rank) : node.ConstantIntegers(axes, "axes");
  std::vector<ValueId> scales;
  for (int64_t& axis : listed) scales.push_back(target.axes[axis = ResolveAxis(axis, rank)].scale);
  if (scales.empty()) return;
  const ValueId scale =
      node.Step(reduction, ops::Reduction{true}, {Join(node, scales), node.Axes({0})});
  for (const int64_t axis : listed) {
    const ValueId old_size = CastTo(node, SizesOf(node, node.Input(0), {axis}), DataType::kFloat32);
    const ValueId rounded = Plus(node, Times(node, old_size, scale), node.Float(0.5F));
    const std::optional<float> given = node.ConstantFloat(scale);
    target.axes[axis] = {CastTo(node, rounded, DataType::kInt64), scale, given, given == 1.0F};
  }
  target.by_scales = true;
  for (ResizedAxis& axis : target.axes) {
    if (axis.is_kept) axis.given_scale = 1;
  }
}

// `common_scale` reduces the ratios of the sizes to one for all the axes, or is null.
ResizeTarget TargetOf(Importer& node, ValueId scales, ValueId sizes,
                      const OpDef* common_scale = nullptr) {
  ResizeTarget target{.by_scales = sizes == kAbsent || node.value(sizes).type.shape == Shape{0}};
  ValueId given = target.by_scales ? scales : sizes;
  const ValueId axes =
      node.attributes().Has("axes") ? node.Integers(node.attributes().Integers("axes")) : kAbsent;
  if (axes == kAbsent && given != kAbsent && node.HasFixedShape(given)) {
    node.InputOfRank(0, LengthOf(node, given));
  }
  const ValueId input = node.Input(0);
  const int rank = node.RankOf(input);
  const int count = axes == kAbsent ? rank : LengthOf(node, axes);
  if (given != kAbsent) given = WithLength(node, given, count);
  if (given == kAbsent || LengthOf(node, given) != count)
    Fail("it must have a scale or a size for each of {} axes", count);
  const ValueId old_sizes = SizesOf(node, input);
  const ValueId all = Spread(
      node, given, axes, target.by_scales ? node.Floats(std::vector<float>(rank, 1)) : old_sizes);
  for (int axis = 0; axis < rank; ++axis) {
    const ValueId old_size = Pick(node, old_sizes, {axis});
    target.axes.push_back(
        (target.by_scales ? ScaledAxis : SizedAxis)(node, old_size, Pick(node, all, {axis})));
  }
  if (common_scale != nullptr && !target.by_scales)
    ShareOneScale(node, *common_scale, axes, target);
  return target;
}

// Whether the axis's scale is just the ratio of its sizes.
bool IsExact(const Importer& node, const ResizeTarget& target, int index) {
  const ResizedAxis& axis = target.axes[index];
  if (!target.by_scales || axis.has_whole_scale()) return true;
  const Size& before = node.Dimensions(node.Input(0))[index];
  const Size after = OnlyEntry(node, axis.size);
  return axis.given_scale && before.is_fixed() && after.is_fixed() &&
         double{*axis.given_scale} * static_cast<double>(before.number()) ==
             static_cast<double>(after.number());
}

// PyTorch makes a result of one row from the first row, and not from the middle. Likewise a column.
ValueId CroppedForSingleLines(Importer& node, ValueId image, const ResizeTarget& target) {
  std::vector<ValueId> kept;
  bool may_crop = false;
  for (int index = 0; index < 4; ++index) {
    const ResizedAxis& axis = target.axes[index];
    kept.push_back(SizesOf(node, image, {index}));
    if (index < 2 || axis.is_kept || axis.has_whole_scale() ||
        Same(OnlyEntry(node, axis.size), 1).never())
      continue;
    const ValueId others = Times(node, Minus(node, axis.size, node.Integer(1)), kept.back());
    kept.back() = node.Apply(ops::kMinimum, {Plus(node, others, node.Integer(1)), kept.back()});
    may_crop = true;
  }
  if (!may_crop) return image;
  return node.Step(ops::kStridedSlice, ops::StridedSlice{.end_mask = 0b11},
                   {image, Filled(node, 4, 0), Join(node, kept), Filled(node, 4, 1)});
}

// The attributes with which RESIZE_BILINEAR or RESIZE_NEAREST_NEIGHBOR samples the same points.
std::optional<ops::Resize> ImageForm(const ops::Interpolation& how, bool whole_factors) {
  const Coordinates coordinates = how.coordinates;
  const bool centered = coordinates == Coordinates::kHalfPixel ||
                        coordinates == Coordinates::kSymmetricHalfPixel ||
                        coordinates == Coordinates::kPytorchHalfPixel;
  if (how.filter == Filter::kLinear && !how.antialias) {
    if (centered) return ops::Resize{.half_pixel_centers = true};
    if (coordinates == Coordinates::kAlignCorners) return ops::Resize{.align_corners = true};
    if (coordinates == Coordinates::kAsymmetric) return ops::Resize{};
  }
  if (how.filter == Filter::kBelow && coordinates == Coordinates::kAsymmetric)
    return ops::Resize{.rule = ops::NearestRule::kOnnx};
  if (how.filter == Filter::kRoundUp && coordinates == Coordinates::kAlignCorners)
    return ops::Resize{.align_corners = true, .rule = ops::NearestRule::kOnnx};
  if (how.filter == Filter::kBelow && coordinates == Coordinates::kShiftedHalfPixel)
    return ops::Resize{.half_pixel_centers = true, .rule = ops::NearestRule::kOnnxShifted};
  // Enlarged by a whole factor, no point lies halfway between two others.
  const bool rounds =
      whole_factors
          ? how.filter == Filter::kRoundUp || how.filter == Filter::kRoundDown
          : how.filter == Filter::kRoundUp && coordinates != Coordinates::kSymmetricHalfPixel;
  if (rounds && centered)
    return ops::Resize{.half_pixel_centers = true, .rule = ops::NearestRule::kOnnx};
  return std::nullopt;
}

ValueId Interpolated(Importer& node, ValueId input, ops::Interpolation how,
                     const ResizeTarget& target, int axis) {
  const ResizedAxis& resized = target.axes[axis];
  if (resized.is_kept) return input;
  how.axis = axis;
  how.by_size = !target.by_scales;
  return node.Step(ops::kInterpolate, how, {input, resized.size, resized.scale});
}

ValueId Resized(Importer& node, ValueId result, const ops::Interpolation& how,
                const ResizeTarget& target) {
  const int rank = node.RankOf(result);
  const std::vector<ResizedAxis>& axes = target.axes;
  const std::optional<ops::Resize> form =
      rank == 4 && IsExact(node, target, 2) && IsExact(node, target, 3) &&
              !(axes[2].is_kept && axes[3].is_kept)
          ? ImageForm(how, axes[2].has_whole_scale() && axes[3].has_whole_scale())
          : std::nullopt;
  for (int axis = 0; axis < (form ? 2 : rank); ++axis)
    result = Interpolated(node, result, how, target, axis);
  if (!form) return result;
  if (how.coordinates == Coordinates::kPytorchHalfPixel)
    result = CroppedForSingleLines(node, result, target);
  const ValueId area = CastTo(node, Join(node, {axes[2].size, axes[3].size}), DataType::kInt32);
  const OpDef& op = how.filter == Filter::kLinear ? ops::kResizeBilinear : ops::kResizeNearest;
  return ChannelsFirst(node, node.Step(op, *form, {ChannelsLast(node, result), area}), rank);
}

// Integers are blended as floats. Like ONNX Runtime, only antialiasing rounds them to the nearest.
void FinishResize(Importer& node, const ops::Interpolation& how, const ResizeTarget& target) {
  const ValueId input = node.Input(0);
  const DataType type = node.TypeOf(input);
  if (!how.blends() || type == DataType::kFloat32)
    return node.Finish(Resized(node, input, how, target));
  ValueId reals = Resized(node, CastTo(node, input, DataType::kFloat32), how, target);
  if (how.antialias) {
    reals = node.Apply(ops::kRound, {reals});
  } else if (kQuantized.contains(type)) {
    // A blend of equal values may fall just short of them.
    reals = Scaled(node, reals, 1 + 0x1p-21F);
  }
  node.Finish(CastTo(node, reals, type));
}

// Upsample, and Resize before opset 11.
void MapUpsample(Importer& node) {
  const Attributes& attributes = node.attributes();
  const bool nearest = attributes.Choice("mode", {"nearest", "linear", "bilinear"}) == 0;
  const ValueId scales =
      attributes.Has("scales") ? node.Floats(attributes.Floats("scales")) : node.Input(1);
  const ResizeTarget target = TargetOf(node, scales, kAbsent);
  const bool enlarges = std::ranges::all_of(
      target.axes, [](const ResizedAxis& axis) { return axis.given_scale.value_or(0) >= 1; });
  const Filter single = enlarges ? Filter::kBelow : Filter::kByDirection;
  FinishResize(
      node, {.filter = nearest ? single : Filter::kLinear, .coordinates = Coordinates::kAsymmetric},
      target);
}

void MapResize(Importer& node) {
  if (node.opset() < 11) return MapUpsample(node);
  const Attributes& attributes = node.attributes();
  const size_t mode = attributes.Choice("mode", {"nearest", "linear", "cubic"});
  // Both lists are in the order of their enumerations.
  const auto nearest = static_cast<Filter>(attributes.Choice(
      "nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"}));
  const auto coordinates = static_cast<Coordinates>(attributes.Choice(
      "coordinate_transformation_mode", {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel",
                                         "align_corners", "asymmetric", "tf_half_pixel_for_nn"}));
  constexpr std::array<const OpDef*, 3> kCommonScales = {nullptr, &ops::kReduceMin,
                                                         &ops::kReduceMax};
  const OpDef* common_scale = kCommonScales[attributes.Choice(
      "keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"})];
  // It is for a mode that is unsupported.
  attributes.Ignore("extrapolation_value");
  FinishResize(node,
               {.filter = mode == 0   ? nearest
                          : mode == 1 ? Filter::kLinear
                                      : Filter::kCubic,
                .coordinates = coordinates,
                .cubic_slope = attributes.Float("cubic_coeff_a", -0.75F),
                .exclude_outside = attributes.Flag("exclude_outside"),
                .antialias = attributes.Flag("antialias")},
               TargetOf(node, node.OptionalInput(2), node.OptionalInput(3), common_scale));
}

}  // namespace

std::span<const Mapping> ResizeMappings() {
  static constexpr auto kMappings =
      std::to_array<Mapping>({{"Resize", MapResize}, {"Upsample", MapUpsample}});
  return kMappings;
}

}  // namespace octavo::onnx
