#include "gradients/pass_back.h"

#include <algorithm>
#include <cmath>
#include <random>
#include <utility>
#include <vector>

#include "gradients/operation.h"
#include "gradients/rules/rules.h"
#include "ops/op.h"

namespace octavo::gradients {
namespace {

double SumOfSquares(std::span<const float> values) {
  double sum = 0;
  for (const double value : values) sum += std::isfinite(value) ? value * value : 0;
  return sum;
}

class BackwardWalk {
 public:
  BackwardWalk(Graph graph, const BackwardPass& pass, std::string_view kernels)
      : graph_(std::move(graph)),
        pass_(pass),
        kernels_(TrainingKernelSet(kernels)),
        gradients_(graph_.values.size()) {
    for (const ValueId id : graph_.inputs) TakeShape(id);
    for (const Node& node : graph_.nodes) {
      for (const ValueId id : node.outputs) TakeShape(id);
    }
  }

  void Run() {
    bool seeded = false;
    for (size_t output = 0; output < graph_.outputs.size(); ++output) {
      if (!Varies(graph_.outputs[output])) continue;
      pass_.seed(output, GradientOf(graph_.outputs[output]));
      seeded = true;
    }
    for (size_t index = graph_.nodes.size(); index-- > 0;) {
      const Node& node = graph_.nodes[index];
      const bool reached =
          std::ranges::count(node.outputs, true, [&](ValueId id) { return Finish(id); }) > 0;
      if (reached) {
        Backward(node);
      } else if (!seeded && !node.op->reads_shapes_only && !node.outputs.empty()) {
        AddNoise(node, 1);
      }
      for (const ValueId id : node.outputs) gradients_[id] = std::vector<float>();
    }
    for (const ValueId id : graph_.inputs) Finish(id);
  }

 private:
  void TakeShape(ValueId id) {
    graph_.values[id].type.shape = pass_.tensor(id).shape;
    graph_.values[id].open_rank = false;
  }

  bool Varies(ValueId id) const {
    if (id == kAbsent) return false;
    const Value& value = graph_.values[id];
    return value.type.dtype == DataType::kFloat32 && !value.is_constant() && !value.is_state &&
           value.type.shape.count() > 0;
  }

  std::span<float> GradientOf(ValueId id) {
    gradients_[id].resize(graph_.values[id].type.shape.count());
    return gradients_[id];
  }

  std::byte* DataOf(ValueId id) const {
    const Value& value = graph_.values[id];
    const void* data = value.is_constant() ? value.data->data() : pass_.tensor(id).data;
    return static_cast<std::byte*>(const_cast<void*>(data));
  }

  // Returns whether the value has a gradient.
  bool Finish(ValueId id) {
    if (gradients_[id].empty()) return false;
    for (float& slope : gradients_[id]) slope = std::isfinite(slope) ? slope : 0;
    pass_.visit(id, gradients_[id]);
    return true;
  }

  void Backward(const Node& node) {
    const bool keeps_state = std::ranges::any_of(
        node.inputs, [&](ValueId id) { return id != kAbsent && graph_.values[id].is_state; });
    const Rule* rule = !keeps_state && RuleApplies(graph_, node) ? FindRule(*node.op) : nullptr;
    if (rule == nullptr) {
      double weight = 0;
      for (const ValueId id : node.outputs) {
        if (gradients_[id].empty()) continue;
        weight += SumOfSquares(gradients_[id]) * SumOfSquares(pass_.tensor(id).values<float>()) /
                  static_cast<double>(gradients_[id].size());
      }
      if (!node.op->reads_shapes_only) AddNoise(node, weight);
      return;
    }
    if (std::ranges::none_of(node.inputs, [&](ValueId id) { return Varies(id); })) return;

    const std::unique_ptr<Operation> operation = rule->make({graph_, node, kernels_});
    std::vector<Operand> operands(node.inputs.size());
    std::vector<float*> operand_gradients(node.inputs.size());
    for (size_t slot = 0; slot < operands.size(); ++slot) {
      const ValueId id = node.inputs[slot];
      if (id == kAbsent) continue;
      operands[slot] = {&graph_.values[id].type, DataOf(id)};
      const bool opaque = slot < 32 && HasOperand(operation->opaque_operands, slot);
      if (Varies(id) && !opaque) operand_gradients[slot] = GradientOf(id).data();
    }
    std::vector<Result> results;
    std::vector<float*> result_gradients;
    for (const ValueId id : node.outputs) {
      results.push_back({&graph_.values[id].type, DataOf(id)});
      result_gradients.push_back(gradients_[id].empty() ? nullptr : gradients_[id].data());
    }
    operation->Backward({Call(operands, results, scratch_, node.rounding),
                         operand_gradients,
                         result_gradients,
                         {},
                         1});
  }

  // Random slopes, by which noise as large as an operand itself does `weight` of harm.
  void AddNoise(const Node& node, double weight) {
    for (const ValueId id : node.inputs) {
      if (!Varies(id)) continue;
      const auto size =
          static_cast<float>(std::sqrt(weight / SumOfSquares(pass_.tensor(id).values<float>())));
      if (!std::isfinite(size)) continue;
      for (float& slope : GradientOf(id)) slope += random_() % 2 == 0 ? size : -size;
    }
  }

  Graph graph_;
  const BackwardPass& pass_;
  const kernels::KernelSet& kernels_;
  std::vector<std::vector<float>> gradients_;
  ScratchPool scratch_{UINT64_MAX};
  // NOLINTNEXTLINE(cert-msc32-c,cert-msc51-cpp): results must repeat.
  std::mt19937 random_;
};

}  // namespace

void PassBack(Graph graph, const BackwardPass& pass, std::string_view kernels) {
  BackwardWalk(std::move(graph), pass, kernels).Run();
}

}  // namespace octavo::gradients
