#include "formats/tflite/writer.h"

#include <algorithm>
#include <array>
#include <map>
#include <set>
#include <string_view>
#include <tuple>
#include <utility>

#include "base/error.h"
#include "base/limits.h"
#include "formats/tflite/appended_zip.h"
#include "formats/tflite/builtins.h"
#include "formats/tflite/element_types.h"
#include "formats/tflite/legalize/legalize.h"
#include "formats/tflite/mapping.h"
#include "formats/tflite/options_writer.h"
#include "formats/tflite/schema_generated.h"
#include "formats/tflite/sparse.h"
#include "formats/tflite/storage_operators.h"
#include "formats/tflite/subgraphs.h"
#include "formats/tflite/variables.h"
#include "numerics/four_bit.h"
#include "ops/unsupported.h"

namespace octavo::tflite {
namespace {

using flatbuffers::Offset;
template <class Table>
using Tables = std::vector<Offset<Table>>;

// These describe the very operators and tensor numbers of the file that they came from.
constexpr std::array<std::string_view, 3> kStaleMetadata = {
    "min_runtime_version", "OfflineMemoryAllocation", "model_control_dependencies"};

// For each value, its index in the file, or kAbsent if nothing uses it.
std::vector<ValueId> NumberUsedValues(const Graph& graph) {
  std::vector<int> uses = CountReaders(graph);
  for (const ValueId id : graph.inputs) ++uses[id];
  for (const Node& node : graph.nodes) {
    for (const ValueId id : node.outputs) ++uses[id];
  }
  std::vector<ValueId> numbers(uses.size(), kAbsent);
  ValueId next = 0;
  for (size_t id = 0; id < uses.size(); ++id) {
    if (uses[id] > 0) numbers[id] = next++;
  }
  return numbers;
}

// Arguments are evaluated in an order that compilers choose, so every call that adds to the builder
// is a statement of its own: the bytes must not depend on the compiler.
class Writer {
 public:
  std::vector<std::byte> Write(const Module& module) {
    blobs_.push_back(wire::CreateBlob(builder_));
    Tables<wire::Graph> graphs;
    for (const Graph& graph : module.graphs) graphs.push_back(WriteGraph(graph));
    Tables<wire::Signature> signatures;
    for (const Signature& entry : module.signatures) signatures.push_back(WriteSignature(entry));
    Tables<wire::NamedIndex> metadata;
    for (const Metadata& entry : module.metadata) {
      if (std::ranges::count(kStaleMetadata, entry.name) > 0) continue;
      metadata.push_back(WriteNamedIndex(entry.name, AddBlob(entry.bytes, false)));
    }
    wire::FinishFileBuffer(
        builder_, wire::CreateFileDirect(builder_, 3, &kinds_, &graphs, module.description.c_str(),
                                         &blobs_, &metadata, &signatures));

    const auto* start = reinterpret_cast<const std::byte*>(builder_.GetBufferPointer());
    std::vector<std::byte> file(start, start + builder_.GetSize());
    AppendZip(module.associated_files, file);
    return file;
  }

 private:
  Offset<wire::Graph> WriteGraph(const Graph& graph) {
    numbers_.push_back(NumberUsedValues(graph));
    std::set<size_t> sparse;
    for (const Node& node : graph.nodes) {
      if (node.op == &kDensify) sparse.insert(node.inputs[0]);
    }
    Tables<wire::Tensor> tensors;
    for (size_t id = 0; id < graph.values.size(); ++id) {
      if (numbers_.back()[id] != kAbsent)
        tensors.push_back(WriteTensor(graph.values[id], sparse.contains(id)));
    }
    Tables<wire::Node> nodes;
    for (const Node& node : graph.nodes) {
      nodes.push_back(InContext([&] { return Describe(graph, node); },
                                [&] {
                                  return WriteNode({graph, node}, tensors);
                                }));
    }
    const std::vector<ValueId> inputs = Renumber(graph.inputs);
    const std::vector<ValueId> outputs = Renumber(graph.outputs);
    return wire::CreateGraphDirect(builder_, &tensors, &inputs, &outputs, &nodes,
                                   graph.name.c_str());
  }

  Offset<wire::Tensor> WriteTensor(const Value& value, bool is_sparse = false) {
    const TensorType& type = value.type;
    const bool is_handle = type.dtype == DataType::kUnsupported && value.is_state;
    if (type.dtype == DataType::kUnsupported && !is_handle) {
      Fail("tensor {} has an unsupported type", Quoted(value.name));
    }
    const bool four_bit = type.quantization.four_bit;
    const SparseConstant sparse = is_sparse ? WriteSparse(value, builder_) : SparseConstant();
    const uint32_t blob = is_sparse    ? AddBlob(listed_.emplace_back(sparse.listed), false)
                          : value.data ? AddBlob(*value.data, four_bit)
                                       : 0;
    const auto name = builder_.CreateString(value.name);
    const auto scaling = WriteScaling(type.quantization);
    const auto write = [&](const Shape& shape) {
      return builder_.CreateVector(std::vector<int32_t>(shape.begin(), shape.end()));
    };
    const auto default_sizes = write(value.DefaultShape());
    const auto open_sizes = value.open_rank || value.has_fixed_shape() ? 0 : write(type.shape);
    const uint8_t code = is_handle ? kResourceCode : four_bit ? kInt4Code : CodeOf(type.dtype);
    return wire::CreateTensor(builder_, default_sizes, code, blob, name, scaling,
                              value.is_state && !is_handle, sparse.sparsity, open_sizes,
                              !value.open_rank);
  }

  Offset<wire::Scaling> WriteScaling(const Quantization& quantization) {
    if (quantization.empty()) return 0;
    // Equal lists are stored once, since they can outweigh a small layer's weights.
    auto& zero_points = zero_point_lists_[quantization.zero_points];
    if (zero_points.IsNull()) {
      zero_points = builder_.CreateVector(
          std::vector<int64_t>(quantization.zero_points.begin(), quantization.zero_points.end()));
    }
    auto& scales = scale_lists_[quantization.scales];
    if (scales.IsNull()) scales = builder_.CreateVector(quantization.scales);
    return wire::CreateScaling(builder_, scales, zero_points, 0, quantization.axis);
  }

  // Values that share their bytes in memory share a blob.
  uint32_t AddBlob(const SharedBytes& data, bool four_bit) {
    constexpr size_t kAlignment = 16;
    if (data.size() == 0) return 0;
    const auto [entry, is_new] = blob_numbers_.try_emplace({data.data(), data.size(), four_bit},
                                                           static_cast<uint32_t>(blobs_.size()));
    if (is_new) {
      const std::vector<std::byte> packed =
          four_bit ? PackInt4(data.span()) : std::vector<std::byte>();
      const std::span<const std::byte> bytes = four_bit ? packed : data.span();
      if (builder_.GetSize() + bytes.size() >= kMaxModelBytes) {
        Fail("the file would exceed the limit of {}", FormatBytes(kMaxModelBytes));
      }
      builder_.ForceVectorAlignment(bytes.size(), 1, kAlignment);
      const auto list =
          builder_.CreateVector(reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size());
      blobs_.push_back(wire::CreateBlob(builder_, list));
    }
    return entry->second;
  }

  Offset<wire::Node> WriteNode(const NodeView& view, Tables<wire::Tensor>& tensors) {
    const Mapping* mapping = FindMapping(view.node.op->name);
    if (mapping == nullptr) Fail("a .tflite file has no such operator");
    const uint32_t kind = AddKind(mapping->op->name, LowestVersion(*mapping, view));
    const WrittenOptions options = WriteOptions(*mapping, view, builder_);
    std::vector<ValueId> steps;
    for (const TensorType& type : options.intermediates) {
      const std::string name = Format("{}/step_{}", NodeName(view.graph, view.node), steps.size());
      steps.push_back(static_cast<ValueId>(tensors.size()));
      tensors.push_back(WriteTensor({name, type}));
    }
    const auto intermediates = steps.empty() ? 0 : builder_.CreateVector(steps);
    const auto inputs = builder_.CreateVector(Renumber(ToFileOrder(*mapping, view.node.inputs)));
    const auto outputs = builder_.CreateVector(Renumber(view.node.outputs));
    return wire::CreateNode(builder_, kind, inputs, outputs, static_cast<uint8_t>(mapping->table),
                            options.table, options.custom, intermediates);
  }

  uint32_t AddKind(std::string_view name, int version) {
    const auto [entry, is_new] =
        kind_numbers_.try_emplace({name, version}, static_cast<uint32_t>(kinds_.size()));
    if (is_new) {
      const int32_t code = BuiltinCode(name);
      const auto short_code = static_cast<int8_t>(std::min<int32_t>(code, INT8_MAX));
      const auto custom_name = code == kCustomCode ? builder_.CreateString(std::string(name)) : 0;
      kinds_.push_back(wire::CreateNodeKind(builder_, short_code, custom_name, version, code));
    }
    return entry->second;
  }

  Offset<wire::Signature> WriteSignature(const Signature& signature) {
    const auto write = [&](const std::vector<Signature::Port>& ports) {
      Tables<wire::NamedIndex> written;
      for (const Signature::Port& port : ports) {
        written.push_back(WriteNamedIndex(port.name, numbers_[signature.graph][port.value]));
      }
      return written;
    };
    const auto inputs = write(signature.inputs);
    const auto outputs = write(signature.outputs);
    return wire::CreateSignatureDirect(builder_, &inputs, &outputs, signature.name.c_str(),
                                       signature.graph);
  }

  Offset<wire::NamedIndex> WriteNamedIndex(const std::string& name, uint32_t index) {
    return wire::CreateNamedIndex(builder_, builder_.CreateString(name), index);
  }

  // For the graph that is being written.
  std::vector<ValueId> Renumber(std::vector<ValueId> ids) const {
    for (ValueId& id : ids) {
      if (id != kAbsent) id = numbers_.back()[id];
    }
    return ids;
  }

  flatbuffers::FlatBufferBuilder builder_;
  Tables<wire::Blob> blobs_;
  std::map<std::tuple<const std::byte*, size_t, bool>, uint32_t> blob_numbers_;
  // Those are found by their addresses, so sparse ones must stay.
  std::vector<SharedBytes> listed_;
  std::map<std::vector<int32_t>, Offset<flatbuffers::Vector<int64_t>>> zero_point_lists_;
  std::map<std::vector<float>, Offset<flatbuffers::Vector<float>>> scale_lists_;
  Tables<wire::NodeKind> kinds_;
  std::map<std::pair<std::string_view, int>, uint32_t> kind_numbers_;
  std::vector<std::vector<ValueId>> numbers_;
};

}  // namespace

std::vector<std::byte> Write(const Module& module) {
  for (const Graph& graph : module.graphs) ops::RequireSupported(graph);
  Module legal = Legalize(module);
  ListSubgraphs(legal);
  AddVariableHandles(legal);
  // tflite-micro can unpack neither.
  for (Graph& graph : legal.graphs) {
    if (module.target != Target::kMicro)
      CompactWeights(graph, module.has_half_weights, module.has_sparse_weights);
  }
  return Writer().Write(legal);
}

}  // namespace octavo::tflite
