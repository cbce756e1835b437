#include "passes/simplify.h"

#include "passes/prune.h"
#include "passes/specialize.h"

namespace octavo {

Graph Simplify(Graph graph) {
  PruneNodes(graph);
  DeclareShapes(graph);
  return graph;
}

}  // namespace octavo
