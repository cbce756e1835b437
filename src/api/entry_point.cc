#include "api/entry_point.h"

#include "base/error.h"

namespace octavo {
namespace {

std::vector<Signature::Port> Ports(const Graph& graph, const std::vector<ValueId>& ids) {
  std::vector<Signature::Port> ports;
  ports.reserve(ids.size());
  for (const ValueId id : ids) ports.push_back({graph.values[id].name, id});
  return ports;
}

}  // namespace

std::vector<TensorInfo> EntryPoint::Describe(const std::vector<Signature::Port>& ports) const {
  std::vector<TensorInfo> infos;
  for (const Signature::Port& port : ports) {
    infos.push_back(InfoOf(graph->values[port.value]));
    infos.back().name = port.name;
  }
  return infos;
}

EntryPoint FindEntryPoint(const Module& module, std::string_view signature) {
  if (signature.empty()) {
    const Graph& graph = module.graphs.front();
    return {&graph, Ports(graph, graph.inputs), Ports(graph, graph.outputs)};
  }
  std::string names;
  for (const Signature& candidate : module.signatures) {
    if (candidate.name == signature) {
      return {&module.graphs[candidate.graph], candidate.inputs, candidate.outputs};
    }
    names += (names.empty() ? "" : ", ") + Quoted(candidate.name);
  }
  Fail("{}: there is no signature {}; the model has {}", module.source, Quoted(signature),
       names.empty() ? "none" : names);
}

}  // namespace octavo
