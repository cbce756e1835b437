// Operators that stand for a whole part of a network.
#include <array>

#include "formats/tflite/mapping.h"
#include "formats/tflite/storage_operators.h"
#include "ops/layers/detection.h"
#include "ops/layers/suppression.h"
#include "ops/layers/unpool.h"
#include "ops/recurrent/lstm.h"
#include "ops/recurrent/svdf.h"
#include "ops/signal/complex.h"
#include "ops/signal/fourier.h"

namespace octavo::tflite {
namespace {

// The field holds one of the fused activations, or a further code for tanh.
void LstmActivation(ops::Lstm& lstm, Options& options) {
  constexpr uint8_t kTanh = 4;
  uint8_t code = lstm.tanh ? kTanh : 0;
  options.Field(0, code);
  lstm.tanh = code == kTanh;
  if (!lstm.tanh) options.Field(0, lstm.activation);
}

void LstmFields(ops::Lstm& lstm, Options& options) {
  bool diagonal = false;
  LstmActivation(lstm, options);
  options.Field(1, lstm.cell_clip);
  options.Field(2, lstm.projection_clip);
  options.Field(3, lstm.time_major);
  options.Field(4, lstm.asymmetric_inputs);
  options.Field(5, diagonal);
  options.Intermediates(lstm.intermediates);
  if (diagonal) options.Refuse("diagonal recurrent weights");
}

int LstmVersion(const NodeView& view) {
  const bool hybrid =
      view.Input(0).dtype == DataType::kFloat32 && view.Input(2).dtype == DataType::kInt8;
  return VersionFor({{hybrid, 2}, {hybrid && view.node.get<ops::Lstm>().asymmetric_inputs, 3}});
}

void DetectionFields(ops::Detection& detection, Options& options) {
  options.Custom("num_classes", detection.classes);
  options.Custom("max_detections", detection.max_detections);
  options.Custom("nms_score_threshold", detection.score_threshold);
  options.Custom("nms_iou_threshold", detection.overlap_threshold);
  options.Custom("use_regular_nms", detection.per_class);
  options.Custom("detections_per_class", detection.detections_per_class);
  options.Custom("max_classes_per_detection", detection.classes_per_detection);
  options.Custom("y_scale", detection.y_scale);
  options.Custom("x_scale", detection.x_scale);
  options.Custom("h_scale", detection.height_scale);
  options.Custom("w_scale", detection.width_scale);
}

void SvdfFields(ops::Svdf& svdf, Options& options) {
  options.Field(0, svdf.rank);
  options.Field(1, svdf.activation);
  options.Field(2, svdf.asymmetric_inputs);
}

int SvdfVersion(const NodeView& view) {
  const bool hybrid =
      view.Input(0).dtype == DataType::kFloat32 && view.Input(1).dtype == DataType::kInt8;
  return VersionFor({{hybrid, 2}, {hybrid && view.node.get<ops::Svdf>().asymmetric_inputs, 4}});
}

// MediaPipe's structs start with the padding and the strides, the horizontal one first.
void WindowStruct(ops::Window& window, std::span<int32_t> fields, Options& options) {
  constexpr int32_t kSame = 1;
  constexpr int32_t kValid = 2;
  fields[0] = window.padding == ops::Padding::kSame ? kSame : kValid;
  fields[1] = static_cast<int32_t>(window.stride[1]);
  fields[2] = static_cast<int32_t>(window.stride[0]);
  options.Struct(fields);
  if (fields[0] != kSame && fields[0] != kValid) options.Refuse("an unknown padding mode");
  window.padding = fields[0] == kSame ? ops::Padding::kSame : ops::Padding::kValid;
  window.stride = {fields[2], fields[1]};
}

void TransposeStruct(ops::Convolution& convolution, Options& options) {
  std::array<int32_t, 3> fields{};
  WindowStruct(convolution.window, fields, options);
}

// The last four are room for what the operator works out.
void PoolStruct(ops::Pool& pool, Options& options) {
  std::array<int32_t, 10> fields = {0, 0, 0, static_cast<int32_t>(pool.filter[1]),
                                    static_cast<int32_t>(pool.filter[0])};
  WindowStruct(pool.window, fields, options);
  pool.filter = {fields[4], fields[3]};
  if (fields[5] != 0) options.Refuse("a fused activation");
}

constexpr auto kCompositeTable = std::to_array<Mapping>({
    {.op = &ops::kUnidirectionalSequenceLstm,
     .table = OptionsTable::kSequenceLstm,
     .fields = WithFields<ops::Lstm, LstmFields>,
     .version = LstmVersion},
    {.op = &ops::kSvdf,
     .table = OptionsTable::kSvdf,
     .fields = WithFields<ops::Svdf, SvdfFields>,
     .since = {.int8 = 3},
     .version = SvdfVersion},
    {.op = &ops::kRealFourier2D},
    {.op = &ops::kRealPart},
    {.op = &ops::kImaginaryPart},
    {.op = &ops::kComplexAbs},
    {.op = &kDensify},
    {.op = &kTransposeWithBias, .fields = WithFields<ops::Convolution, TransposeStruct>},
    {.op = &ops::kMaxPoolWithPositions, .fields = WithFields<ops::Pool, PoolStruct>},
    {.op = &ops::kMaxUnpool, .fields = WithFields<ops::Pool, PoolStruct>},
    {.op = &ops::kDetectionPostProcess,
     .fields = WithFields<ops::Detection, DetectionFields>,
     .litert_lacks = DataType::kInt8},
    {.op = &ops::kNonMaxSuppressionV4},
    {.op = &ops::kNonMaxSuppressionV5},
});

}  // namespace

std::span<const Mapping> CompositeMappings() { return kCompositeTable; }

}  // namespace octavo::tflite
