#include "gradients/operation.h"

#include <algorithm>

#include "gradients/rules/rules.h"
#include "ops/op.h"
#include "runtime/compile/kernel_choice.h"

namespace octavo::gradients {

void Operation::Forward(const Frame& frame) const { node_.op->reference(node_, frame); }

const Rule* FindRule(const OpDef& op) {
  for (const std::span<const Rule> rules :
       {LayerRules(), MatrixRules(), BinaryRules(), PointwiseRules(), RowRules(), RecurrentRules(),
        ReductionRules(), MovementRules()}) {
    const auto rule = std::ranges::find(rules, &op, &Rule::op);
    if (rule != rules.end()) return &*rule;
  }
  return nullptr;
}

const kernels::KernelSet& TrainingKernelSet(std::string_view name) {
  return *ChooseKernels(name == "reference" ? "portable" : name);
}

}  // namespace octavo::gradients
