#include "formats/tflite/reader.h"

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "base/error.h"
#include "base/limits.h"
#include "formats/tflite/appended_zip.h"
#include "formats/tflite/builtins.h"
#include "formats/tflite/element_types.h"
#include "formats/tflite/mapping.h"
#include "formats/tflite/options_reader.h"
#include "formats/tflite/source.h"
#include "formats/tflite/storage_operators.h"
#include "formats/tflite/subgraphs.h"
#include "formats/tflite/tensor_reader.h"
#include "formats/tflite/variables.h"
#include "graph/validate.h"
#include "ops/control/flow.h"
#include "ops/unsupported.h"

namespace octavo::tflite {
namespace {

template <class Table>
using List = flatbuffers::Vector<flatbuffers::Offset<Table>>;

// One of the file's kinds of operator.
struct Kind {
  std::string name;
  const Mapping* mapping = nullptr;
  // Without a mapping: what the name alone does not tell a user.
  std::string_view detail;
};

Kind ReadKind(const wire::NodeKind& stored, Source& source) {
  const int32_t code = std::max<int32_t>(stored.short_code(), stored.code());
  if (code != kCustomCode) {
    const std::string_view name = BuiltinName(code);
    if (!name.empty()) return {std::string(name), FindMapping(name)};
    return {Format("builtin {}", code), nullptr, "unknown, so it may be newer than this Octavo"};
  }
  Kind kind{source.Copy(stored.custom_name())};
  const Mapping* mapping = FindMapping(kind.name);
  if (mapping != nullptr && BuiltinCode(kind.name) == kCustomCode) kind.mapping = mapping;
  kind.detail = kind.name.starts_with("Flex")
                    ? "a Flex operator, which needs TensorFlow. Convert with builtin operators only"
                : kind.name == "edgetpu-custom-op"
                    ? "code for the Edge TPU. Use the model from before it was compiled"
                    : "a custom operator";
  return kind;
}

std::string WhyTensorsAreUnsupported(const wire::Graph& stored, const Graph& graph,
                                     const Node& node, bool takes_resources) {
  for (const std::vector<ValueId>* ids : {&node.inputs, &node.outputs}) {
    for (const ValueId id : *ids) {
      if (static_cast<size_t>(id) < graph.values.size() &&
          graph.values[id].type.dtype == DataType::kUnsupported &&
          !(takes_resources && stored.tensors()->Get(id)->element_type() == kResourceCode)) {
        return WhyUnsupported(*stored.tensors()->Get(id));
      }
    }
  }
  return "";
}

// The file cannot tell an empty constant from an empty result, since neither has data.
void MarkEmptyConstants(Graph& graph) {
  std::vector<bool> computed(graph.values.size());
  const auto mark = [&](const std::vector<ValueId>& ids) {
    for (const ValueId id : ids) {
      if (static_cast<size_t>(id) < computed.size()) computed[id] = true;
    }
  };
  mark(graph.inputs);
  for (const Node& node : graph.nodes) mark(node.outputs);
  for (size_t id = 0; id < computed.size(); ++id) {
    Value& value = graph.values[id];
    if (!computed[id] && !value.is_state && std::ranges::count(value.default_sizes, 0) > 0) {
      value.data = SharedBytes();
    }
  }
}

// Old files mark no rank as known, and mean a scalar by an empty shape.
void MarkOpenRanks(const wire::Graph& stored, Graph& graph) {
  if (graph.values.empty() ||
      std::none_of(stored.tensors()->begin(), stored.tensors()->end(),
                   [](const wire::Tensor* tensor) { return tensor->rank_is_known(); })) {
    return;
  }
  for (uint32_t id = 0; id < graph.values.size(); ++id) {
    Value& value = graph.values[id];
    value.open_rank = value.type.shape.rank() == 0 && !value.is_constant() &&
                      !stored.tensors()->Get(id)->rank_is_known();
  }
}

class Reader {
 public:
  explicit Reader(const SharedBytes& file) : source_(file), tensors_(source_) {}

  Module Read() && {
    const wire::File& file = source_.root();
    CheckLimits();
    Module& module = module_;
    module.description = source_.Copy(file.description());
    ForEach(file.kinds(), [&](const auto& kind) { kinds_.push_back(ReadKind(kind, source_)); });
    ForEach(file.graphs(), [&](const wire::Graph& graph) {
      const size_t index = module.graphs.size();
      const auto read = [&] { return ReadGraph(graph); };
      module.graphs.push_back(index == 0 ? read() : InContext(Format("subgraph {}", index), read));
    });
    ForEach(file.signatures(), [&](const wire::Signature& signature) {
      module.signatures.push_back({source_.Copy(signature.name()),
                                   static_cast<int>(signature.graph()),
                                   ReadPorts(signature.inputs()), ReadPorts(signature.outputs())});
    });
    ForEach(file.metadata(), [&](const wire::NamedIndex& entry) {
      const std::string name = source_.Copy(entry.name());
      module.metadata.push_back({name, InContext("metadata " + Quoted(name), [&] {
                                   return source_.Blob(entry.index()).Extracted();
                                 })});
    });
    module.has_stray_scale_axis = tensors_.has_stray_axis();
    return std::move(module);
  }

 private:
  // What is built from a table is larger than the pointer to it, so tables are charged for too.
  template <class Table, class Visit>
  void ForEach(const List<Table>* list, const Visit& visit) {
    source_.Charge(uint64_t{Count(list)} * 64);
    for (uint32_t index = 0; index < Count(list); ++index) visit(*list->Get(index));
  }

  void CheckLimits() {
    const wire::File& file = source_.root();
    if (file.format_version() != 3) {
      Fail("the file has format version {}, but Octavo reads only 3", file.format_version());
    }
    int64_t tensors = 0;
    int64_t nodes = 0;
    ForEach(file.graphs(), [&](const wire::Graph& graph) {
      tensors += Count(graph.tensors());
      nodes += Count(graph.nodes());
    });
    if (std::max(tensors, nodes) > kMaxOperatorsOrTensors) {
      Fail("the model has {} operators and {} tensors, but the limit is {} of each", nodes, tensors,
           kMaxOperatorsOrTensors);
    }
  }

  Graph ReadGraph(const wire::Graph& stored) {
    Graph graph{.name = source_.Copy(stored.name()),
                .inputs = source_.Copy(stored.inputs()),
                .outputs = source_.Copy(stored.outputs())};
    graph.values.reserve(Count(stored.tensors()));
    ForEach(stored.tensors(), [&](const wire::Tensor& tensor) {
      const auto name = [&] {
        return Format("tensor {} {}", graph.values.size(),
                      Quoted(flatbuffers::GetString(tensor.name())));
      };
      const Value& value =
          graph.values[graph.Add(InContext(name, [&] { return tensors_.Read(tensor); }))];
      module_.has_sparse_weights |= tensor.sparsity() != nullptr;
      module_.has_half_weights |= value.is_constant() && value.type.dtype == DataType::kFloat16;
    });
    // The caller's data takes the place of any that the file holds for an input.
    for (const ValueId id : graph.inputs) {
      if (static_cast<size_t>(id) < graph.values.size()) graph.values[id].data.reset();
    }
    ForEach(stored.nodes(), [&](const wire::Node& node) { AddNode(stored, node, graph); });
    MarkEmptyConstants(graph);
    // Converters also mark sizes as open that the data or the state fixes.
    for (Value& value : graph.values) {
      if (value.is_constant() || value.is_state) value.type.shape = value.default_sizes;
    }
    MarkOpenRanks(stored, graph);
    ResolveStorageOperators(graph);
    return graph;
  }

  void AddNode(const wire::Graph& stored_graph, const wire::Node& stored, Graph& graph) {
    const auto index = static_cast<int>(graph.nodes.size());
    InContext([&] { return Format("node {}", index); },
              [&] { RequireIndex(stored.kind(), kinds_.size(), "operator code"); });
    const Kind& kind = kinds_[stored.kind()];
    source_.Charge(kind.name.size());
    Node node{.inputs = source_.Copy(stored.inputs()),
              .outputs = source_.Copy(stored.outputs()),
              .op_name = kind.name,
              .file_index = index};

    std::string lack(kind.detail);
    if (kind.mapping != nullptr) {
      node.inputs = ToOperandOrder(*kind.mapping, std::move(node.inputs));
      lack = WhyTensorsAreUnsupported(stored_graph, graph, node, kind.mapping->takes_resources);
      if (lack.empty()) {
        lack = InContext(
            [&] { return Describe(graph, node); },
            [&] {
              return ReadOptions(*kind.mapping, stored, {graph, node}, source_, node.attributes);
            });
      }
    }
    const bool supported = kind.mapping != nullptr && lack.empty();
    node.op = supported ? kind.mapping->op : &ops::kUnsupported;
    if (!supported) node.attributes = ops::Unsupported{std::move(lack)};
    graph.nodes.push_back(std::move(node));
  }

  std::vector<Signature::Port> ReadPorts(const List<wire::NamedIndex>* stored) {
    std::vector<Signature::Port> ports;
    ForEach(stored, [&](const wire::NamedIndex& port) {
      ports.push_back({source_.Copy(port.name()), static_cast<ValueId>(port.index())});
    });
    return ports;
  }

  Source source_;
  TensorReader tensors_;
  std::vector<Kind> kinds_;
  Module module_;
};

}  // namespace

bool HasIdentifier(std::span<const std::byte> file) {
  return file.size() >= 8 && wire::FileBufferHasIdentifier(file.data());
}

Module Read(const SharedBytes& file) {
  Module module = Reader(file).Read();
  const bool had_initializers = ResolveVariables(module);
  LinkSubgraphs(module);
  for (Graph& graph : module.graphs) {
    std::erase_if(graph.nodes, [&](const Node& node) {
      return had_initializers && node.op == &ops::kCallOnce && node.bodies[0]->nodes.empty();
    });
  }
  module.associated_files = FindAppendedZip(file).Extracted();
  return module;
}

}  // namespace octavo::tflite
