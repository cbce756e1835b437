#include "octavo/inspect.h"

#include <algorithm>
#include <functional>
#include <map>
#include <tuple>

#include "api/entry_point.h"
#include "api/model_access.h"
#include "ops/unsupported.h"

namespace octavo {
namespace {

std::vector<OperatorCount> CountOperators(const Module& module) {
  std::map<std::tuple<std::string, bool, std::string>, OperatorCount> kinds;
  for (const Graph& graph : module.graphs) {
    for (const Node& node : graph.nodes) {
      OperatorCount kind{.op = node.op_name, .supported = node.op != &ops::kUnsupported};
      if (!kind.supported) kind.reason = node.get<ops::Unsupported>().detail;
      ++kinds.try_emplace({kind.op, kind.supported, kind.reason}, kind).first->second.count;
    }
  }
  std::vector<OperatorCount> counts;
  counts.reserve(kinds.size());
  for (const auto& kind : kinds) counts.push_back(kind.second);
  std::ranges::stable_sort(counts, std::greater(), &OperatorCount::count);
  return counts;
}

int64_t CountParameters(const Module& module) {
  int64_t parameters = 0;
  for (const Graph& graph : module.graphs) {
    for (const Value& value : graph.values) {
      const TensorType& type = value.type;
      const bool is_real = type.dtype == DataType::kFloat32 || type.dtype == DataType::kFloat16 ||
                           !type.quantization.empty();
      if (value.is_constant() && is_real) parameters += type.shape.count();
    }
  }
  return parameters;
}

LayerInfo DescribeLayer(const Graph& graph, const Node& node) {
  LayerInfo layer{node.op_name};
  for (const ValueId id : node.inputs) {
    if (id != kAbsent) layer.inputs.push_back(graph.values[id].name);
  }
  for (const ValueId id : node.outputs) {
    if (id != kAbsent) layer.outputs.push_back(InfoOf(graph.values[id]));
  }
  return layer;
}

}  // namespace

Inspection Inspect(const Model& model, std::string_view signature) {
  const Module& module = ModelAccess::Unwrap(model);
  Inspection result{.description = module.description,
                    .inputs = model.inputs(signature),
                    .outputs = model.outputs(signature),
                    .operators = CountOperators(module),
                    .parameters = CountParameters(module)};
  for (const std::string& name : model.signatures()) {
    result.signatures.push_back({name, model.inputs(name), model.outputs(name)});
  }
  const Graph& graph = *FindEntryPoint(module, signature).graph;
  for (const Node& node : graph.nodes) result.layers.push_back(DescribeLayer(graph, node));
  return result;
}

}  // namespace octavo
