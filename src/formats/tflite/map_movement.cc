// Operators that move elements or work on shapes.
#include <array>

#include "formats/tflite/mapping.h"
#include "ops/activation.h"
#include "ops/concatenation.h"
#include "ops/pad.h"
#include "ops/reshape.h"

namespace octavo::tflite {
namespace {

void ReshapeFields(ops::Reshape& reshape, Options& options) { options.Field(0, reshape.sizes); }

void SqueezeFields(ops::Squeeze& squeeze, Options& options) { options.Field(0, squeeze.axes); }

int PadVersion(const NodeView& view) { return view.Input(0).shape.rank() > 4 ? 4 : 1; }

void MirrorPadFields(ops::MirrorPad& pad, Options& options) { options.Field(0, pad.symmetric); }

void ConcatenationFields(ops::AlongAxis& along, Options& options) {
  ops::Activation activation = ops::Activation::kNone;
  options.Field(0, along.axis);
  options.Field(1, activation);
  if (activation != ops::Activation::kNone) options.Refuse("with a fused activation");
}

void PackFields(ops::AlongAxis& along, Options& options) {
  options.Redundant(0, static_cast<int>(options.view().node.inputs.size()));
  options.Field(1, along.axis);
}

constexpr auto kMappings = std::to_array<Mapping>({
    {.op = &ops::kReshape,
     .table = OptionsTable::kReshape,
     .fields = WithFields<ops::Reshape, ReshapeFields>},
    {.op = &ops::kSqueeze,
     .table = OptionsTable::kSqueeze,
     .fields = WithFields<ops::Squeeze, SqueezeFields>},
    {.op = &ops::kExpandDims},
    {.op = &ops::kPad, .since = {.int8 = 2, .int16 = 3, .boolean = 5}, .version = PadVersion},
    {.op = &ops::kPadV2, .since = {.int8 = 2, .int16 = 3, .boolean = 5}, .version = PadVersion},
    {.op = &ops::kMirrorPad,
     .table = OptionsTable::kMirrorPad,
     .fields = WithFields<ops::MirrorPad, MirrorPadFields>,
     .since = {.int8 = 2, .int16 = 3}},
    {.op = &ops::kConcatenation,
     .table = OptionsTable::kConcatenation,
     .fields = WithFields<ops::AlongAxis, ConcatenationFields>,
     .since = {.int8 = 2, .int16 = 3}},
    {.op = &ops::kPack,
     .table = OptionsTable::kPack,
     .fields = WithFields<ops::AlongAxis, PackFields>,
     .since = {.int8 = 2, .int16 = 3}},
});

}  // namespace

std::span<const Mapping> MovementMappings() { return kMappings; }

}  // namespace octavo::tflite
