#include "ops/unsupported.h"

#include <map>

#include "base/error.h"

namespace octavo::ops {
namespace {

template <class Context>
void Refuse(const Unsupported& /*unsupported*/, Context /*context*/) {
  Fail("this operator is unsupported");
}

}  // namespace

constexpr OpDef kUnsupported = DefineOp<Unsupported, Refuse<Inference&>, Refuse<const Call&>>(
    {.name = "UNSUPPORTED", .results = 0});

constexpr OpDef kUnreachable = DefineOp<Unsupported, Refuse<Inference&>, Refuse<const Call&>>(
    {.name = "UNREACHABLE", .results = 0});

void RequireSupported(const Graph& graph) {
  std::map<std::pair<std::string, std::string>, std::vector<const Node*>> kinds;
  for (const Node& node : graph.nodes) {
    if (node.op == &kUnsupported) {
      kinds[{node.op_name, node.get<Unsupported>().detail}].push_back(&node);
    }
  }
  if (kinds.empty()) return;

  std::string list;
  for (const auto& [kind, nodes] : kinds) {
    list += kinds.size() == 1 ? " " : "\n  ";
    list += Describe(graph, *nodes.front());
    if (nodes.size() > 1) list += Format(" and {} more like it", nodes.size() - 1);
    if (!kind.second.empty()) list += ": " + kind.second;
  }
  Fail("unsupported operator{}:{}", kinds.size() == 1 ? "" : "s", list);
}

}  // namespace octavo::ops
