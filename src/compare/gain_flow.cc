#include "compare/gain_flow.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>
#include <utility>

#include "base/views.h"
#include "graph/excerpt.h"
#include "ops/elementwise/arithmetic.h"
#include "ops/evaluate.h"
#include "ops/kinds.h"
#include "ops/reduction/normalization.h"
#include "runtime/runner.h"

namespace octavo::report {
namespace {

// Gains that were fitted to rounded weights, times the factors that undo them, come this near 1.
constexpr float kUndoneGain = 0.03F;

float GainAt(const Gains& gains, size_t index) {
  return gains.empty() ? 1 : gains[index % gains.size()];
}

template <class Combine>
Gains Combined(const Gains& a, const Gains& b, const Combine& combine) {
  Gains result(std::lcm(std::max<size_t>(a.size(), 1), std::max<size_t>(b.size(), 1)));
  for (size_t i = 0; i < result.size(); ++i) result[i] = combine(GainAt(a, i), GainAt(b, i));
  if (std::ranges::all_of(result, [](float gain) { return gain == 1; })) result.clear();
  return result;
}

bool IsReal(const Value& value) {
  return value.type.dtype == DataType::kFloat32 || IsScaled(value.type);
}

// Operand 1 as it is broadcast over the result. Empty unless it is a float constant that varies
// along one axis.
Gains FactorsOf(const Graph& graph, const Node& node) {
  if (!node.has_input(1)) return {};
  const Value& constant = graph.values[node.inputs[1]];
  const Value& result = graph.values[node.outputs[0]];
  const Shape& shape = constant.type.shape;
  if (!constant.data || constant.type.dtype != DataType::kFloat32 || shape.count() < 2 ||
      !result.has_fixed_shape() || result.type.shape != graph.values[node.inputs[0]].type.shape) {
    return {};
  }
  const auto* axis = std::find(shape.begin(), shape.end(), shape.count());
  if (axis == shape.end()) return {};
  const Shape& whole = result.type.shape;
  const int64_t stretch =
      Shape(std::span(whole.end() - (shape.end() - axis - 1), whole.end())).count();
  Gains factors;
  for (const float factor : constant.values<float>())
    factors.insert(factors.end(), stretch, factor);
  return factors;
}

// The gains of all elements, cut down to the fewest last axes that they repeat over.
Gains Shortened(const TensorView& tensor) {
  const std::span<const float> all = tensor.values<float>();
  size_t period = 1;
  for (int axis = tensor.shape.rank() - 1; axis >= 0 && !all.empty(); --axis) {
    period *= tensor.shape[axis];
    Gains gains(period);
    size_t index = 0;
    for (; index < all.size(); ++index) {
      float& gain = gains[index % period];
      if (gain == 0) gain = all[index];
      if (all[index] != 0 && all[index] != gain) break;
    }
    if (index == all.size()) return Combined(gains, {}, std::multiplies());
  }
  return {};
}

// Gains move as values do, so the node itself can move them.
void MoveGains(const Graph& graph, int index, FunctionRef<TensorView(ValueId)> tensor,
               const RunOptions& options, std::span<Gains> gains) {
  const Node& node = graph.nodes[index];
  std::vector<ValueId> inputs;
  std::vector<Tensor> arguments;
  for (const ValueId id : node.inputs) {
    if (id == kAbsent || std::ranges::count(inputs, id) > 0) continue;
    const Value& value = graph.values[id];
    if (!value.has_fixed_shape() || value.is_state) return;
    if (value.is_constant()) continue;
    inputs.push_back(id);
    if (!IsReal(value)) {
      arguments.emplace_back(tensor(id));
      continue;
    }
    const std::span<float> all =
        arguments.emplace_back(DataType::kFloat32, value.type.shape).values<float>();
    for (size_t i = 0; i < all.size(); ++i) all[i] = GainAt(gains[id], i);
  }
  Graph part = Excerpt(graph, std::span(&index, 1), inputs, node.outputs);
  for (Value& value : part.values) {
    if (!IsReal(value)) continue;
    value.type = {DataType::kFloat32, value.type.shape};
    if (value.data) value.data = SharedBytes(std::vector<float>(value.type.shape.count()));
  }
  Runner runner(std::move(part), options);
  const std::span<const TensorView> results = runner.Run(ViewsOf(arguments));
  for (size_t slot = 0; slot < results.size(); ++slot) {
    if (results[slot].dtype == DataType::kFloat32)
      gains[node.outputs[slot]] = Shortened(results[slot]);
  }
}

}  // namespace

Gains Definite(Gains gains) {
  std::ranges::replace(gains, 0.0F, 1.0F);
  return Combined(gains, {}, std::multiplies());
}

bool IsChannelFactor(const Graph& graph, const Node& node) {
  if (node.op != &ops::kMul) return false;
  const Gains factors = FactorsOf(graph, node);
  return !factors.empty() && std::ranges::all_of(factors, [](float factor) {
    return std::isnormal(factor) && factor > 0;
  });
}

Gains GainsFromFactors(const Graph& original, const Node& original_node, const Graph& quantized,
                       const Node& quantized_node, const Gains& passed) {
  const bool is_norm = quantized_node.op == &ops::kLayerNorm;
  if (original_node.op != quantized_node.op) return {};
  const Gains before = FactorsOf(original, original_node);
  const Gains after = FactorsOf(quantized, quantized_node);
  if (before.empty() || after.empty()) return {};
  const Gains& own = is_norm || !IsChannelFactor(quantized, quantized_node) ? after : passed;
  return Combined(own, before, [](float scaled, float plain) {
    const float gain = scaled / plain;
    return std::isnormal(gain) && gain > 0 ? gain : 1;
  });
}

void PassGains(const Graph& graph, int index, FunctionRef<TensorView(ValueId)> tensor,
               const RunOptions& options, std::span<Gains> gains) {
  const Node& node = graph.nodes[index];
  std::vector<ValueId> operands = node.inputs;
  std::erase_if(operands, [&](ValueId id) { return id == kAbsent || !IsReal(graph.values[id]); });
  if (operands.empty() || node.outputs.empty()) return;
  const Value& result = graph.values[node.outputs[0]];
  if (!IsReal(result) || !result.has_fixed_shape() || result.type.shape.rank() == 0) return;
  const int64_t channels = result.type.shape.back();
  if (channels == 0) return;
  const Gains& first = gains[operands[0]];
  const bool homogeneous = node.op->has(Trait::kHomogeneous);
  const bool keeps_channels = std::ranges::all_of(operands, [&](ValueId id) {
    const Shape& shape = graph.values[id].type.shape;
    return shape == result.type.shape ||
           (shape.rank() > 0 && shape.back() == channels && std::ssize(gains[id]) <= channels);
  });
  const auto has_gains = [&](ValueId id) { return !gains[id].empty(); };

  Gains& passed = gains[node.outputs[0]];
  if (IsReshaping(node) || node.op->has(Trait::kConverts)) {
    passed = first;
  } else if (IsChannelFactor(graph, node)) {
    passed = Combined(first, FactorsOf(graph, node), [](float gain, float factor) {
      return gain != 1 && std::abs(gain * factor - 1) < kUndoneGain ? 1 : gain * factor;
    });
  } else if (homogeneous && keeps_channels) {
    passed = first;
    // Operands that are added have the same gains, and a 1 is no estimate.
    for (const ValueId id : operands) {
      passed =
          Combined(passed, gains[id], [](float a, float b) { return a == 0 || b == 1 ? b : a; });
    }
  } else if (OnlySelects(node) && (homogeneous || std::ranges::any_of(operands, has_gains))) {
    MoveGains(graph, index, tensor, options, gains);
  }
  if (!passed.empty() && result.type.shape.count() % passed.size() != 0) passed.clear();
}

}  // namespace octavo::report
