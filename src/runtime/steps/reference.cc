#include "runtime/steps/reference.h"

#include "ops/evaluate.h"

namespace octavo {
namespace {

class ReferenceStep : public Step {
 public:
  explicit ReferenceStep(const Graph& graph) : graph_(graph) {}

  void Run(Workspace& workspace) const override {
    MakeCall(graph_, *node, workspace);
    RunReference(*node, workspace.operands, workspace.results, workspace.reference_scratch);
  }

 private:
  const Graph& graph_;
};

}  // namespace

Call MakeCall(const Graph& graph, const Node& node, Workspace& workspace) {
  workspace.operands.clear();
  for (const ValueId id : node.inputs) {
    workspace.operands.push_back(
        id == kAbsent ? Operand{} : Operand{&graph.values[id].type, workspace.Read(id)});
  }
  workspace.results.clear();
  for (const ValueId id : node.outputs) {
    workspace.results.push_back({&graph.values[id].type, workspace.Write(id)});
  }
  return {workspace.operands, workspace.results, workspace.reference_scratch};
}

std::unique_ptr<Step> MakeReferenceStep(const Graph& graph, const Node& node) {
  auto step = std::make_unique<ReferenceStep>(graph);
  step->inputs = node.inputs;
  std::erase(step->inputs, kAbsent);
  step->kernel = "reference";
  return step;
}

}  // namespace octavo
