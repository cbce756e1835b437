#include "formats/tflite/mapping.h"

#include <algorithm>

#include "formats/tflite/writer.h"

namespace octavo::tflite {
namespace {

int VersionOfType(const TypeVersions& since, DataType dtype) {
  return VersionFor({{dtype == DataType::kUint8, since.uint8},
                     {dtype == DataType::kInt8, since.int8},
                     {dtype == DataType::kInt16, since.int16},
                     {dtype == DataType::kInt32, since.int32},
                     {dtype == DataType::kInt64, since.int64},
                     {dtype == DataType::kBool, since.boolean}});
}

}  // namespace

int VersionFor(std::initializer_list<Feature> features) {
  int version = 1;
  for (const Feature& feature : features) {
    if (feature.used) version = std::max(version, feature.version);
  }
  return version;
}

const Mapping* FindMapping(std::string_view name) {
  for (const auto family : {
           LayerMappings,
           ElementwiseMappings,
           MovementMappings,
       }) {
    for (const Mapping& mapping : family()) {
      if (mapping.op->name == name) return &mapping;
    }
  }
  return nullptr;
}

int LowestVersion(const Mapping& mapping, const NodeView& view) {
  return std::max(VersionOfType(mapping.since, view.Input(mapping.main_operand).dtype),
                  mapping.version != nullptr ? mapping.version(view) : 1);
}

bool LiteRtHasKernel(const OpDef& op, DataType activations) {
  const Mapping* mapping = FindMapping(op.name);
  return mapping != nullptr && op.types.contains(activations) &&
         !mapping->litert_lacks.contains(activations);
}

}  // namespace octavo::tflite
