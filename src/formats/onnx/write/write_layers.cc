// Products, image operators and normalizations.
#include <algorithm>
#include <array>
#include <numeric>
#include <optional>
#include <utility>
#include <vector>

#include "base/error.h"
#include "formats/onnx/write/exporter.h"
#include "ops/evaluate.h"
#include "ops/kinds.h"
#include "ops/layers/batch_matmul.h"
#include "ops/layers/convolution.h"
#include "ops/layers/fully_connected.h"
#include "ops/layers/interpolation.h"
#include "ops/layers/pool.h"
#include "ops/layers/resize.h"
#include "ops/layers/transposed_convolution.h"
#include "ops/movement/transpose.h"
#include "ops/reduction/normalization.h"
#include "ops/reduction/softmax.h"
#include "passes/fuse.h"
#include "passes/integers/stored_constants.h"

namespace octavo::onnx {
namespace {

std::vector<int64_t> Both(const std::array<int64_t, 2>& pair) { return {pair[0], pair[1]}; }

// How far so many windows reach past the two ends of an axis. The second may be negative.
std::array<Size, 2> Overhangs(const ops::Window& window, int axis, const Size& size, int64_t taps,
                              const Size& windows) {
  const auto total = [&](const Size& count) {
    return (count - 1) * window.stride[axis] + (taps - 1) * window.dilation[axis] + 1 - size;
  };
  Size before = window.padding == ops::Padding::kExplicit ? window.pad_before[axis] : 0;
  if (window.padding == ops::Padding::kSame) {
    before = FloorDiv(Max(total(CeilDiv(size, window.stride[axis])), 0), 2);
  }
  return {before, total(windows) - before};
}

// ONNX's list of pads, if one list places the windows alike at all sizes.
std::optional<std::vector<int64_t>> ReachedPadding(const Exporter& out, const ops::Window& window,
                                                   const std::array<int64_t, 2>& taps) {
  Sizes pads(4);
  for (const int axis : {0, 1}) {
    const Size& size = out.SizesOf(0)[2 + axis];
    const auto [before, after] = Overhangs(
        window, axis, size, taps[axis], CountWindows(Conditions(), window, axis, size, taps[axis]));
    pads[axis] = before;
    pads[2 + axis] = Max(after, 0);
    if (size.is_fixed() || window.padding != ops::Padding::kSame) continue;
    // SAME pads by up to `most`, and by up to one stride less. Padding that no window reaches does
    // no harm at the end.
    const int64_t most = (taps[axis] - 1) * window.dilation[axis];
    if (std::max<int64_t>(most + 1 - window.stride[axis], 0) / 2 != most / 2) return std::nullopt;
    pads[axis] = most / 2;
    pads[2 + axis] = most - most / 2;
  }
  return FixedValues(pads);
}

Settings WindowSettings(const Exporter& out, const ops::Window& window, int64_t height,
                        int64_t width) {
  Settings settings = {{"kernel_shape", Both({height, width})}, {"strides", Both(window.stride)}};
  const bool dilated = window.dilation != ops::Window().dilation;
  if (dilated) settings.push_back({"dilations", Both(window.dilation)});
  const std::optional<std::vector<int64_t>> pads = ReachedPadding(out, window, {height, width});
  if (pads && (window.padding == ops::Padding::kSame || window.round_up)) {
    settings.push_back({"pads", *pads});
  } else if (window.padding == ops::Padding::kSame) {
    if (dilated) Fail("ONNX Runtime cannot pad a dilated, strided window on an image of open size");
    if (window.stride[0] > height + 1 || window.stride[1] > width + 1) {
      Fail(
          "ONNX Runtime misplaces SAME windows that are much shorter than their stride on an image "
          "of "
          "open size. Give the input a fixed size");
    }
    settings.push_back({"auto_pad", std::string_view("SAME_UPPER")});
  } else if (window.padding == ops::Padding::kExplicit) {
    settings.push_back({"pads", std::vector{window.pad_before[0], window.pad_before[1],
                                            window.pad_after[0], window.pad_after[1]}});
    if (window.round_up) settings.push_back({"ceil_mode", int64_t{1}});
  }
  return settings;
}

// An operand with one element for each channel, whatever its shape.
Wire AsVector(Exporter& out, size_t slot, Wire wire) {
  if (wire == Wire::kNone || out.HasRank(slot, 1)) return wire;
  return out.Op("Reshape", {wire, out.Integers({-1})});
}

// ONNX has no int64 bias, and ONNX Runtime would round a float one to int32 unchecked. So a channel
// whose bias is past int32 takes steps that are a power of two longer.
Wire ConstantBias(Exporter& out, TensorType type) {
  const std::vector<int64_t> wide = out.ConstantList(kBiasSlot, "bias");
  Quantization& steps = type.quantization;
  std::vector<int32_t> codes;
  for (int64_t code : wide) {
    if (!std::in_range<int32_t>(code) && !steps.per_channel()) {
      steps = {std::vector(wide.size(), steps.scale()), std::vector<int32_t>(wide.size())};
    }
    for (; !std::in_range<int32_t>(code); code /= 2) steps.scales[codes.size()] *= 2;
    codes.push_back(static_cast<int32_t>(code));
  }
  return out.Dequantize(
      out.Constant({.name = out.operand(kBiasSlot).name, .type = type, .data = SharedBytes(codes)}),
      type);
}

// An integer layer counts its bias in steps of its sums, whatever scale the bias claims.
Wire LayerBias(Exporter& out) {
  if (!out.node().has_input(kBiasSlot) || !kIndices.contains(out.operand(kBiasSlot).type.dtype)) {
    return AsVector(out, kBiasSlot, out.Input(kBiasSlot));
  }
  const TensorType type{DataType::kInt32,
                        {out.operand(kWeightsSlot).type.shape[ChannelAxis(out.node())]},
                        SumSteps(out.operand(0).type, out.operand(kWeightsSlot).type.quantization)};
  if (out.operand(kBiasSlot).is_constant()) return ConstantBias(out, type);
  const Wire steps = out.Cast(AsVector(out, kBiasSlot, out.Codes(kBiasSlot)), DataType::kFloat32);
  return out.Op("Mul", {steps, out.Floats(type.quantization.scales)});
}

bool GivesRawSums(const Exporter& out) { return out.result().type.dtype == DataType::kInt32; }

// The operands' axes are in these orders.
void FinishRawSums(Exporter& out, std::string_view type, const std::vector<int64_t>& left_order,
                   const std::vector<int64_t>& right_order, Settings settings = {}) {
  const Exporter::Stored left = out.StoredInput(0, left_order);
  const Exporter::Stored right = out.StoredInput(1, right_order);
  out.Finish(out.Op(type,
                    {left.wire, right.wire, out.ZeroPoint(left.type), out.ZeroPoint(right.type)},
                    std::move(settings)));
}

const Shape& FilterShape(const Exporter& out) {
  const Value& filter = out.operand(kWeightsSlot);
  if (!filter.has_fixed_shape()) Fail("for an ONNX file, its weights must have a fixed shape");
  return filter.type.shape;
}

int64_t CountGroups(const Exporter& out, int64_t group_depth) {
  const int64_t stated = out.node().get<ops::Convolution>().groups;
  if (stated != 0) return stated;
  if (out.operand(0).is_open(1)) Fail("for an ONNX file, its number of channels must be fixed");
  return out.operand(0).type.shape[1] / group_depth;
}

void WriteConvolution(Exporter& out) {
  const bool depthwise = out.node().op == &ops::kDepthwiseConv2D;
  const Shape& filter = FilterShape(out);
  Settings settings =
      WindowSettings(out, out.node().get<ops::Convolution>().window, filter[1], filter[2]);
  settings.push_back({"group", CountGroups(out, depthwise ? 1 : filter[3])});
  const auto order =
      depthwise ? std::vector<int64_t>{3, 0, 1, 2} : std::vector<int64_t>{0, 3, 1, 2};
  if (GivesRawSums(out)) {
    return FinishRawSums(out, "ConvInteger", {}, order, settings);
  }
  out.Finish(
      out.Op("Conv", {out.Input(0), out.Input(kWeightsSlot, order), LayerBias(out)}, settings));
}

void WriteTransposedConvolution(Exporter& out) {
  const ops::Window& window = out.node().get<ops::Convolution>().window;
  const Shape& filter = FilterShape(out);
  std::vector<int64_t> pads(4);
  std::vector<int64_t> extra;
  for (const int axis : {0, 1}) {
    const Size& result = (*out.facts().shape(out.node().outputs[0]))[2 + axis];
    const auto [before, after] =
        Overhangs(window, axis, result, filter[1 + axis], out.SizesOf(0)[2 + axis]);
    if (!before.is_fixed() || !after.is_fixed()) {
      Fail("for an ONNX file, the size of its result must follow from the image's");
    }
    extra.push_back(std::max<int64_t>(-after.number(), 0));
    pads[axis] = before.number();
    pads[2 + axis] = after.number() + extra[axis];
    if (extra[axis] >= window.stride[axis]) {
      Fail("its result is larger than ONNX's ConvTranspose can make from that image");
    }
  }
  out.Finish(out.Op("ConvTranspose",
                    {out.Input(0), out.Input(kWeightsSlot, {3, 0, 1, 2}), LayerBias(out)},
                    {{"kernel_shape", Both({filter[1], filter[2]})},
                     {"strides", Both(window.stride)},
                     {"pads", pads},
                     {"output_padding", extra}}));
}

// Unless the left operand has 8 bits, ONNX Runtime would take integer weights for those of a kernel
// that rounds it to 8 bits.
Wire MatMul(Exporter& out, const std::vector<int64_t>& left_order,
            const std::vector<int64_t>& right_order) {
  const Wire left = out.Input(0, left_order);
  const Wire right = out.Input(kWeightsSlot, right_order);
  const bool is_fenced =
      out.IsStoredConstant(kWeightsSlot) && !kEightBit.contains(out.operand(0).type.dtype);
  return out.Op("MatMul", {left, is_fenced ? out.Op(kFence, {right}) : right});
}

// With a vector for its bias, ONNX Runtime would make a Gemm of the layer, and has no integer
// kernel for one with real results.
Wire TokenBias(Exporter& out) {
  if (!out.node().has_input(kBiasSlot) || !kEightBit.contains(out.operand(0).type.dtype) ||
      out.result().type.dtype != DataType::kFloat32 || !out.operand(kBiasSlot).is_constant() ||
      out.result().type.shape.rank() < 3) {
    return LayerBias(out);
  }
  Value bias = out.operand(kBiasSlot);
  std::vector<int64_t> sizes(out.result().type.shape.rank(), 1);
  sizes.back() = bias.type.shape.count();
  bias.type.shape = Shape(sizes);
  return out.Constant(bias);
}

void WriteDense(Exporter& out) {
  if (GivesRawSums(out)) {
    return FinishRawSums(out, "MatMulInteger", {}, {1, 0});
  }
  if (out.HasRank(0, 2)) {
    return out.Finish(out.Op("Gemm", {out.Input(0), out.Input(kWeightsSlot), LayerBias(out)},
                             {{"transB", int64_t{1}}}));
  }
  const Wire product = MatMul(out, {}, {1, 0});
  const Wire bias = TokenBias(out);
  out.Finish(bias == Wire::kNone ? product : out.Op("Add", {product, bias}));
}

void WriteMatrixProduct(Exporter& out) {
  const auto order = [&](size_t slot, bool transposed) {
    std::vector<int64_t> axes(transposed ? out.RankOf(slot) : 0);
    std::iota(axes.begin(), axes.end(), 0);
    if (transposed) std::reverse(axes.end() - 2, axes.end());
    return axes;
  };
  const auto& product = out.node().get<ops::BatchMatMul>();
  const std::vector<int64_t> left = order(0, product.transpose_left);
  const std::vector<int64_t> right = order(1, product.transpose_right);
  if (GivesRawSums(out)) return FinishRawSums(out, "MatMulInteger", left, right);
  out.Finish(MatMul(out, left, right));
}

void WritePool(Exporter& out) {
  const auto& pool = out.node().get<ops::Pool>();
  const bool plain =
      !IsScaled(out.operand(0).type) && out.result().type.dtype != DataType::kFloat32;
  const bool squares = out.node().op == &ops::kL2Pool2D;
  Wire wire = plain ? out.Cast(out.Codes(0), DataType::kFloat32) : out.Input(0);
  if (squares) wire = out.Op("Mul", {wire, wire});
  wire =
      out.Op(out.type(), {wire}, WindowSettings(out, pool.window, pool.filter[0], pool.filter[1]));
  if (squares) wire = out.Op("Sqrt", {wire});
  out.Finish(plain ? out.Cast(out.Op("Round", {wire}), out.result().type.dtype) : wire);
}

// Scales if they are whole numbers, and else sizes.
std::vector<Wire> ResizeOperands(Exporter& out) {
  const Wire image = out.Input(0);
  const Sizes& from = out.SizesOf(0);
  const Sizes& grown = *out.facts().shape(out.node().outputs[0]);
  const auto ratio = [&](int axis) {
    const Size quotient = ExactQuotient(grown[axis], from[axis]).value_or(0);
    return quotient.is_fixed() ? static_cast<float>(quotient.number()) : 0;
  };
  if (ratio(2) >= 1 && ratio(3) >= 1)
    return {image, Wire::kNone, out.Floats({1, 1, ratio(2), ratio(3)})};
  const Shape& to = out.result().type.shape;
  const Wire sizes = out.result().has_fixed_shape()
                         ? out.Integers({to.begin(), to.end()})
                         : out.Op("Concat", {out.ShapeOf(0, {{"end", int64_t{2}}}), out.List(1)},
                                  {{"axis", int64_t{0}}});
  return {image, Wire::kNone, Wire::kNone, sizes};
}

// Looks rows and columns up if Resize would take others than the node does.
bool WriteDisputedResize(Exporter& out) {
  const auto& resize = out.node().get<ops::Resize>();
  if (out.node().op != &ops::kResizeNearest || !out.operand(1).is_constant() ||
      out.operand(0).is_open(2) || out.operand(0).is_open(3)) {
    return false;
  }
  const Shape& from = out.operand(0).type.shape;
  const Shape& to = out.result().type.shape;
  const auto sources =
      ops::DisputedSources(resize, ops::NearestRule::kOnnx, {from[2], from[3]}, {to[2], to[3]});
  if (!sources) return false;
  Wire image = out.Input(0);
  for (const int64_t axis : {0, 1}) {
    const std::vector<int32_t>& list = (*sources)[axis];
    image =
        out.Op("Gather", {image, out.Integers({list.begin(), list.end()})}, {{"axis", axis + 2}});
  }
  out.Finish(image);
  return true;
}

void WriteResize(Exporter& out) {
  if (WriteDisputedResize(out)) return;
  const auto& resize = out.node().get<ops::Resize>();
  if (resize.align_corners && resize.half_pixel_centers) {
    Fail("ONNX cannot both align corners and use half-pixel centers");
  }
  const std::string_view grid = resize.align_corners        ? "align_corners"
                                : resize.half_pixel_centers ? "half_pixel"
                                                            : "asymmetric";
  Settings settings = {{"mode", out.type()}, {"coordinate_transformation_mode", grid}};
  if (out.node().op == &ops::kResizeNearest) {
    settings.push_back(
        {"nearest_mode", std::string_view(grid == "asymmetric" ? "floor" : "round_prefer_ceil")});
  }
  out.Finish(out.Op("Resize", ResizeOperands(out), settings));
}

// The sizes or the scales of an interpolation whose axis `own` is now `axis`. ONNX Runtime's
// optimizer expects an entry for every axis, even if the node lists its axes.
Wire ResizeList(Exporter& out, Wire input, int own, int axis) {
  const Settings joined = {{"axis", int64_t{0}}};
  if (!out.node().get<ops::Interpolation>().by_size) {
    std::vector<float> factors(out.RankOf(0), 1);
    if (out.operand(2).is_constant()) {
      factors[axis] = out.operand(2).values<float>()[0];
      return out.Floats(factors);
    }
    std::vector<Wire> parts(factors.size(), out.Floats({1}));
    parts[axis] = out.Codes(2);
    return out.Op("Concat", parts, joined);
  }
  if (out.result().has_fixed_shape()) {
    Shape shape = out.result().type.shape;
    std::swap(shape[own], shape[axis]);
    return out.Integers({shape.begin(), shape.end()});
  }
  return out.Op("Concat",
                {out.Op("Shape", {input}, {{"end", int64_t{axis}}}), out.List(1),
                 out.Op("Shape", {input}, {{"start", int64_t{axis + 1}}})},
                joined);
}

void WriteInterpolation(Exporter& out) {
  using enum ops::Interpolation::Filter;
  constexpr std::array<std::string_view, 4> kNearest = {"round_prefer_floor", "round_prefer_ceil",
                                                        "floor", "ceil"};
  constexpr std::array<std::string_view, 5> kGrids = {
      "half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric"};
  const auto& form = out.node().get<ops::Interpolation>();
  if (form.coordinates == ops::Interpolation::Coordinates::kShiftedHalfPixel)
    Fail("ONNX has dropped tf_half_pixel_for_nn");
  Settings settings = {
      {"coordinate_transformation_mode", kGrids[static_cast<size_t>(form.coordinates)]}};
  if (form.filter == kByDirection) {
    if (!out.operand(2).is_constant()) Fail("for an ONNX file, its scales must be constant");
    const bool enlarges = out.operand(2).values<float>()[0] >= 1;
    settings.push_back({"nearest_mode", std::string_view(enlarges ? "floor" : "ceil")});
  } else if (form.filter < kLinear) {
    settings.push_back({"nearest_mode", kNearest[static_cast<size_t>(form.filter)]});
  } else {
    settings.insert(settings.end(),
                    {{"mode", std::string_view(form.filter == kLinear ? "linear" : "cubic")},
                     {"cubic_coeff_a", form.cubic_slope},
                     {"exclude_outside", int64_t{form.exclude_outside}},
                     {"antialias", int64_t{form.antialias}}});
  }
  // ONNX Runtime blends only along the axes after the second.
  const int rank = out.RankOf(0);
  const int own = ResolveAxis(form.axis, rank);
  const int axis = form.blends() && rank > 3 && own < 2 ? rank - 1 : own;
  std::vector<int64_t> order(axis == own ? 0 : rank);
  std::iota(order.begin(), order.end(), 0);
  if (axis != own) std::swap(order[axis], order[own]);
  const Wire input = out.Input(0, order);
  const Wire amounts = ResizeList(out, input, own, axis);
  const Wire resized = out.Op("Resize",
                              {input, Wire::kNone, form.by_size ? Wire::kNone : amounts,
                               form.by_size ? amounts : Wire::kNone},
                              settings);
  out.Finish(axis == own ? resized : out.Op("Transpose", {resized}, {{"perm", order}}));
}

// ONNX Runtime has these two for floats alone.
void WriteBlocks(Exporter& out) {
  const DataType type = out.result().type.dtype;
  const bool plain = !IsScaled(out.operand(0).type) && type != DataType::kFloat32;
  if (plain && kIndices.contains(type)) Fail("ONNX Runtime lacks it for {}", ToString(type));
  const Wire moved =
      out.Op(out.type(), {plain ? out.Cast(out.Codes(0), DataType::kFloat32) : out.Input(0)},
             {{"blocksize", out.node().get<ops::Blocks>().size}});
  out.Finish(plain ? out.Cast(moved, type) : moved);
}

void WriteSoftmax(Exporter& out) {
  const float beta = out.node().get<ops::Softmax>().beta;
  Wire logits = out.Input(0);
  if (out.node().op == &ops::kSoftmax && beta != 1)
    logits = out.Op("Mul", {logits, out.Float(beta)});
  const int64_t axis = out.is_channels_first() ? 1 : out.AxisOf(0, -1);
  out.Finish(out.Op(out.type(), {logits}, {{"axis", axis}}));
}

void WriteNormalization(Exporter& out) {
  // ONNX has the channels of a batch norm at axis 1, so it must know where they are.
  if (out.node().op == &ops::kBatchNorm) out.RankOf(0);
  std::vector<Wire> operands = out.Inputs();
  for (size_t slot = 1; slot < operands.size(); ++slot) {
    operands[slot] = AsVector(out, slot, operands[slot]);
  }
  operands.resize(std::max<size_t>(operands.size(), 2), Wire::kNone);
  if (operands[1] == Wire::kNone) {
    // No data backs the width that a file declares, so a great one is not written out.
    constexpr int64_t kWidestStored = 1 << 16;
    const Value& input = out.operand(0);
    operands[1] = input.open_rank || input.is_open(out.RankOf(0) - 1) ||
                          input.type.shape.back() > kWidestStored
                      ? out.Op("Expand", {out.Float(1), out.ShapeOf(0, {{"start", int64_t{-1}}})})
                      : out.Floats(std::vector<float>(input.type.shape.back(), 1));
  }
  out.Finish(
      out.Op(out.type(), operands, {{"epsilon", out.node().get<ops::Normalization>().epsilon}}));
}

void WriteUnitLength(Exporter& out) {
  const Wire x = out.Input(0);
  const Wire squares = out.Op("ReduceSum", {out.Op("Mul", {x, x}), out.Integers({-1})});
  out.Finish(out.Op("Div", {x, out.Op("Max", {out.Op("Sqrt", {squares}), out.Float(1e-6F)})}));
}

void WriteLocalResponse(Exporter& out) {
  const auto& response = out.node().get<ops::LocalResponse>();
  if (out.RankOf(0) != 4 || response.alpha <= 0 || response.beta <= 0) {
    Fail("ONNX Runtime's LRN needs an image of rank 4, and a positive alpha and beta");
  }
  const int64_t size = 2 * response.radius + 1;
  out.Finish(out.Op("LRN", {out.Input(0)},
                    {{"size", size},
                     {"alpha", response.alpha * static_cast<float>(size)},
                     {"beta", response.beta},
                     {"bias", response.bias}}));
}

constexpr auto kLayerSpellings = std::to_array<Spelling>({
    {&ops::kConv2D, WriteConvolution},
    {&ops::kDepthwiseConv2D, WriteConvolution},
    {&ops::kTransposeConv, WriteTransposedConvolution},
    {&ops::kFullyConnected, WriteDense},
    {&ops::kBatchMatMul, WriteMatrixProduct},
    {&ops::kAveragePool2D, WritePool, "AveragePool"},
    {&ops::kL2Pool2D, WritePool, "AveragePool"},
    {&ops::kMaxPool2D, WritePool, "MaxPool"},
    {&ops::kResizeBilinear, WriteResize, "linear", true},
    {&ops::kResizeNearest, WriteResize, "nearest", true},
    {.op = &ops::kInterpolate, .write = WriteInterpolation, .widens = true, .opset = 19},
    {&ops::kDepthToSpace, WriteBlocks, "DepthToSpace"},
    {&ops::kSpaceToDepth, WriteBlocks, "SpaceToDepth"},
    {&ops::kSoftmax, WriteSoftmax, "Softmax", false, Channels::kAnywhere},
    {&ops::kLogSoftmax, WriteSoftmax, "LogSoftmax", false, Channels::kAnywhere},
    {&ops::kBatchNorm, WriteNormalization, "BatchNormalization", false, Channels::kFirst},
    {&ops::kLayerNorm, WriteNormalization, "LayerNormalization"},
    {&ops::kL2Normalization, WriteUnitLength},
    {&ops::kLocalResponseNormalization, WriteLocalResponse, {}, false, Channels::kFirst},
});

}  // namespace

std::span<const Spelling> LayerSpellings() { return kLayerSpellings; }

}  // namespace octavo::onnx
