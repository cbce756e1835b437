// Layers with weights or windows.
#include <algorithm>
#include <array>

#include "formats/tflite/mapping.h"
#include "formats/tflite/storage_operators.h"
#include "ops/layers/batch_matmul.h"
#include "ops/layers/convolution.h"
#include "ops/layers/fully_connected.h"
#include "ops/layers/pool.h"
#include "ops/layers/resize.h"
#include "ops/layers/transposed_convolution.h"

namespace octavo::tflite {
namespace {

// Files give the horizontal value first.
void Pair(Options& options, int id, std::array<int64_t, 2>& pair, int fallback = 0) {
  options.Field(id, pair[1], fallback);
  options.Field(id + 1, pair[0], fallback);
}

void PaddingAndStride(ops::Window& window, Options& options) {
  options.Field(0, window.padding);
  Pair(options, 1, window.stride);
}

// The file has the type of the sums, with float32 standing for "not given".
void SumType(Options& options, int id, bool& int32_sums) {
  DataType type = int32_sums ? DataType::kInt32 : DataType::kFloat32;
  options.Field(id, type);
  int32_sums = type == DataType::kInt32 && options.view().Output().dtype == DataType::kInt16;
}

int64_t Channels(const TensorType& type) { return type.shape.rank() > 0 ? type.shape.back() : 0; }

bool HasFourBitWeights(const NodeView& view) { return view.Input(1).quantization.four_bit; }

// Float data with int8 weights.
bool IsHybrid(const NodeView& view) {
  return view.Input(0).dtype == DataType::kFloat32 && view.Input(1).dtype == DataType::kInt8;
}

bool IsHybridPerChannel(const NodeView& view) {
  return IsHybrid(view) && view.Input(1).quantization.per_channel();
}

void ConvolutionFields(ops::Convolution& convolution, Options& options) {
  PaddingAndStride(convolution.window, options);
  options.Field(3, convolution.activation);
  Pair(options, 4, convolution.window.dilation, 1);
  SumType(options, 6, convolution.int32_sums);
}

int ConvolutionVersion(const NodeView& view) {
  const bool grouped = view.node.get<ops::Convolution>().groups > 1 ||
                       Channels(view.Input(0)) > Channels(view.Input(1));
  return VersionFor({{IsHybrid(view), 2},
                     {IsHybridPerChannel(view), 5},
                     {grouped, 6},
                     {HasFourBitWeights(view), 7},
                     {view.node.get<ops::Convolution>().int32_sums, 8}});
}

void DepthwiseFields(ops::Convolution& convolution, Options& options) {
  const int64_t channels =
      std::max({Channels(options.view().Input(0)), convolution.groups, int64_t{1}});
  PaddingAndStride(convolution.window, options);
  options.Redundant(3, Channels(options.view().Input(1)) / channels);
  options.Field(4, convolution.activation);
  Pair(options, 5, convolution.window.dilation, 1);
}

int DepthwiseVersion(const NodeView& view) {
  return VersionFor(
      {{view.node.get<ops::Convolution>().window.dilation != ops::Window().dilation, 2},
       {IsHybrid(view), 4},
       {IsHybridPerChannel(view), 6},
       {HasFourBitWeights(view), 7}});
}

void VolumeFields(VolumeConvolution& layer, Options& options) {
  options.Field(0, layer.plane.window.padding);
  options.Field(1, layer.stride);
  Pair(options, 2, layer.plane.window.stride);
  options.Field(4, layer.plane.activation);
  options.Field(5, layer.dilation, 1);
  Pair(options, 6, layer.plane.window.dilation, 1);
}

void TransposedFields(ops::Convolution& convolution, Options& options) {
  PaddingAndStride(convolution.window, options);
  options.Field(3, convolution.activation);
  SumType(options, 4, convolution.int32_sums);
}

int TransposedVersion(const NodeView& view) {
  const auto& convolution = view.node.get<ops::Convolution>();
  return VersionFor({{view.Input(1).dtype == DataType::kInt8, 2},
                     {view.node.has_input(2), 3},
                     {convolution.activation != ops::Activation::kNone, 4},
                     {convolution.int32_sums, 5}});
}

// Files have the output shape, the weights, the image and the bias.
constexpr std::array<size_t, 4> kTransposedOrder = {3, 1, 0, 2};

void FullyConnectedFields(ops::FullyConnected& layer, Options& options) {
  bool shuffled = false;
  options.Field(0, layer.activation);
  options.Field(1, shuffled);
  options.Field(2, layer.keep_dims);
  options.Field(3, layer.asymmetric_inputs);
  SumType(options, 4, layer.int32_sums);
  if (shuffled) options.Refuse("shuffled weights");
}

int FullyConnectedVersion(const NodeView& view) {
  const auto& layer = view.node.get<ops::FullyConnected>();
  return VersionFor({{IsHybrid(view), 3},
                     {layer.keep_dims, 5},
                     {view.node.inputs.size() == 2, 6},
                     {IsHybrid(view) && layer.asymmetric_inputs, 9},
                     {HasFourBitWeights(view), 10},
                     {layer.int32_sums, 11},
                     {IsHybridPerChannel(view), 12},
                     {HasFourBitWeights(view) && view.Input(0).dtype == DataType::kInt16, 13}});
}

void BatchMatMulFields(ops::BatchMatMul& product, Options& options) {
  options.Field(0, product.transpose_left);
  options.Field(1, product.transpose_right);
  options.Field(2, product.asymmetric_inputs);
}

int BatchMatMulVersion(const NodeView& view) {
  return IsHybrid(view) && view.node.get<ops::BatchMatMul>().asymmetric_inputs ? 4 : 1;
}

// The two tables have the same fields, from different ids.
template <int kFirstId>
void ResizeFields(ops::Resize& resize, Options& options) {
  options.Field(kFirstId, resize.align_corners);
  options.Field(kFirstId + 1, resize.half_pixel_centers);
}

int BilinearVersion(const NodeView& view) {
  return view.node.get<ops::Resize>().half_pixel_centers ? 3 : 1;
}

int NearestVersion(const NodeView& view) {
  return view.node.get<ops::Resize>().align_corners ? 3 : BilinearVersion(view);
}

void PoolFields(ops::Pool& pool, Options& options) {
  PaddingAndStride(pool.window, options);
  Pair(options, 3, pool.filter);
  options.Field(5, pool.activation);
}

constexpr auto kLayersTable = std::to_array<Mapping>({
    {.op = &ops::kConv2D,
     .table = OptionsTable::kConv2D,
     .fields = WithFields<ops::Convolution, ConvolutionFields>,
     .since = {.int8 = 3, .int16 = 4},
     .version = ConvolutionVersion,
     .int4_weights_with = kAnyType},
    {.op = &ops::kDepthwiseConv2D,
     .table = OptionsTable::kDepthwiseConv2D,
     .fields = WithFields<ops::Convolution, DepthwiseFields>,
     .since = {.int8 = 3, .int16 = 5},
     .version = DepthwiseVersion,
     .int4_weights_with = DataType::kInt8},
    {.op = &kVolumeConvolution,
     .table = OptionsTable::kConv3D,
     .fields = WithFields<VolumeConvolution, VolumeFields>},
    {.op = &ops::kFullyConnected,
     .table = OptionsTable::kFullyConnected,
     .fields = WithFields<ops::FullyConnected, FullyConnectedFields>,
     .since = {.int8 = 4, .int16 = 7},
     .version = FullyConnectedVersion,
     .int4_weights_with = kAnyType},
    {.op = &ops::kAveragePool2D,
     .table = OptionsTable::kPool2D,
     .fields = WithFields<ops::Pool, PoolFields>,
     .since = {.int8 = 2, .int16 = 3}},
    {.op = &ops::kMaxPool2D,
     .table = OptionsTable::kPool2D,
     .fields = WithFields<ops::Pool, PoolFields>,
     .since = {.int8 = 2, .int16 = 3}},
    {.op = &ops::kL2Pool2D,
     .table = OptionsTable::kPool2D,
     .fields = WithFields<ops::Pool, PoolFields>},
    {.op = &ops::kTransposeConv,
     .table = OptionsTable::kTransposeConv,
     .fields = WithFields<ops::Convolution, TransposedFields>,
     .version = TransposedVersion,
     .operand_order = kTransposedOrder},
    {.op = &ops::kBatchMatMul,
     .table = OptionsTable::kBatchMatMul,
     .fields = WithFields<ops::BatchMatMul, BatchMatMulFields>,
     .since = {.int8 = 2, .int16 = 3},
     .version = BatchMatMulVersion,
     .litert_lacks = DataType::kUint8},
    {.op = &ops::kResizeBilinear,
     .table = OptionsTable::kResizeBilinear,
     .fields = WithFields<ops::Resize, ResizeFields<2>>,
     .since = {.int8 = 2, .int16 = 4},
     .version = BilinearVersion},
    {.op = &ops::kResizeNearest,
     .table = OptionsTable::kResizeNearestNeighbor,
     .fields = WithFields<ops::Resize, ResizeFields<0>>,
     .since = {.int8 = 2, .int16 = 4},
     .version = NearestVersion},
});

}  // namespace

std::span<const Mapping> LayerMappings() { return kLayersTable; }

}  // namespace octavo::tflite
