#include "native/onnx_header.h"

#include "formats/onnx/read/messages.h"
#include "formats/onnx/read/reader.h"

namespace octavo::python {
namespace {

using onnx::GraphField;
using onnx::ModelField;
using protobuf::TextField;

// By name, a number, a name or None for each axis. Ports of an unknown rank are left out.
nb::dict DeclaredShapes(std::string_view graph, uint32_t field_number) {
  nb::dict shapes;
  protobuf::ForEachField(graph, field_number, [&](const protobuf::Field& field) {
    const onnx::StoredPort port = onnx::ParsePort(field.Bytes());
    if (!port.shape) return;
    nb::list sizes;
    for (const int64_t size : *port.shape) {
      const std::string_view label = port.axis_labels[sizes.size()];
      if (size != Shape::kOpen) {
        sizes.append(size);
      } else {
        sizes.append(label.empty() ? nb::none() : nb::object(ToText(label)));
      }
    }
    shapes[ToText(port.name)] = sizes;
  });
  return shapes;
}

// The fields of octavo.onnxruntime.ModelMetadata that the file has.
nb::dict DeclaredMetadata(std::string_view model, std::string_view graph) {
  nb::dict fields;
  fields["producer_name"] = ToText(TextField(model, ModelField::kProducer));
  fields["domain"] = ToText(TextField(model, ModelField::kDomain));
  fields["description"] = ToText(TextField(model, ModelField::kDoc));
  fields["graph_name"] = ToText(TextField(graph, GraphField::kName));
  fields["graph_description"] = ToText(TextField(graph, GraphField::kDoc));
  protobuf::ForEachField(model, ModelField::kVersion, [&](const protobuf::Field& version) {
    fields["version"] = version.Integer();
  });
  nb::dict properties;
  protobuf::ForEachField(model, ModelField::kProperty, [&](const protobuf::Field& entry) {
    properties[ToText(TextField(entry.Bytes(), onnx::EntryField::kKey))] =
        ToText(TextField(entry.Bytes(), onnx::EntryField::kValue));
  });
  fields["custom_metadata_map"] = properties;
  return fields;
}

// For each result of a ZipMap, the keys of its maps.
nb::dict MapLabels(std::string_view graph) {
  nb::dict labels;
  for (const onnx::StoredNode& node : onnx::ParseGraph(graph).nodes) {
    if (node.op.domain != "ai.onnx.ml" || node.op.name != "ZipMap" || node.outputs.empty())
      continue;
    nb::list keys;
    for (const int64_t key : node.attributes.Integers("classlabels_int64s")) keys.append(key);
    for (const std::string_view key : node.attributes.Texts("classlabels_strings"))
      keys.append(ToText(key));
    labels[ToText(node.outputs[0])] = keys;
  }
  return labels;
}

nb::object ReadOnnxHeader(nb::object file) {
  const TensorView bytes = ViewArray(file);
  if (!onnx::StartsLikeModel({static_cast<const std::byte*>(bytes.data), bytes.byte_size()}))
    return nb::none();
  const std::string_view model(static_cast<const char*>(bytes.data), bytes.byte_size());
  const std::string_view graph = TextField(model, ModelField::kGraph);
  return nb::make_tuple(DeclaredMetadata(model, graph), DeclaredShapes(graph, GraphField::kInput),
                        DeclaredShapes(graph, GraphField::kOutput), MapLabels(graph));
}

}  // namespace

void BindOnnxHeader(nb::module_& module) { module.def("read_onnx_header", ReadOnnxHeader); }

}  // namespace octavo::python
