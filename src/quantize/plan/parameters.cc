#include "quantize/plan/parameters.h"

#include <algorithm>

#include "base/error.h"
#include "base/function_ref.h"
#include "ops/recurrent/recurrence.h"
#include "quantize/plan/weighted_layer.h"
#include "quantize/targets/integer_form.h"

namespace octavo::quantize {
namespace {

// A sum, scaled to its result's steps, has to fit 32 bits before it is clamped.
constexpr double kLargestScaledSum = 0x1p30;

class Chooser {
 public:
  Chooser(const Graph& graph, const Plan& plan)
      : graph_(graph), plan_(plan), narrow_(graph.values.size()), wide_(graph.values.size()) {}

  Parameters Choose(std::span<const Range> ranges, std::span<const Range> extremes) {
    for (size_t id = 0; id < ranges.size(); ++id)
      narrow_[plan_.groups[id]].range.Include(ranges[id]);
    for (size_t id = 0; id < extremes.size(); ++id)
      wide_[plan_.groups[id]].range.Include(extremes[id]);
    ForEachIntegerNode([&](size_t index) { IncludeTables(graph_.nodes[index]); });
    for (size_t id = 0; id < narrow_.size(); ++id) {
      wide_[id].range.Include(narrow_[id].range);
      narrow_[id].scale = CoveringScale(narrow_[id].range, DataType::kInt8);
      wide_[id].scale = CoveringScale(wide_[id].range, DataType::kInt16) * kInt16Headroom;
    }
    ForEachIntegerNode([&](size_t index) { ApplyAbsoluteLimits(index); });
    // The plan's groups are such that no scale changes after a layer has read it.
    ForEachIntegerNode([&](size_t index) { ApplyRelativeLimits(index); });
    return Collect();
  }

 private:
  struct Span {
    Range range;
    double scale = 0;
  };

  void ForEachIntegerNode(FunctionRef<void(size_t index)> work) const {
    for (size_t index = 0; index < graph_.nodes.size(); ++index) {
      if (!plan_.is_integer(index)) continue;
      InContext([&] { return Describe(graph_, graph_.nodes[index]); }, [&] { work(index); });
    }
  }

  // A lookup may later pick rows that no sample did.
  void IncludeTables(const Node& node) {
    if (node.op->scales != ScaleRule::kShared || !Activations(graph_, node.inputs).empty()) return;
    for (const ValueId id : Reals(graph_, node.inputs)) {
      const Value& table = graph_.values[id];
      narrow_[plan_.groups[node.outputs[0]]].range.Include(
          ConstantRange(table, table.values<float>()));
    }
  }

  void Coarsen(size_t index, const std::vector<ValueId>& ids, double finest) {
    for (const ValueId id : Activations(graph_, ids)) {
      Span& span = (plan_.types[index] == DataType::kInt16 ? wide_ : narrow_)[plan_.groups[id]];
      span.scale = std::max(span.scale, finest);
    }
  }

  void ApplyAbsoluteLimits(size_t index) {
    const Node& node = graph_.nodes[index];
    Coarsen(index, node.inputs, FinestOperandScale(node));
    Coarsen(index, node.outputs, FinestResultScale(node));
  }

  void ApplyRelativeLimits(size_t index) {
    const Node& node = graph_.nodes[index];
    if (plan_.real_results[index]) return;
    if (node.op->scales == ScaleRule::kWeighted) {
      const WeightedLayer layer = Layer(index);
      Coarsen(index, node.outputs,
              std::max(layer.coarsest_step() / kLargestMultiplier,
                       layer.largest_sum() / kLargestScaledSum));
      return;
    }
    std::vector<double> scales;
    for (size_t slot = 0; slot < node.inputs.size(); ++slot) {
      const std::vector<ValueId> operand = {node.inputs[slot]};
      // The constants of a node that moves values take whatever scale its result has.
      const bool moves = node.op->scales == ScaleRule::kShared;
      if ((moves ? Activations(graph_, operand) : Reals(graph_, operand)).empty()) continue;
      scales.push_back(OwnEncoding(index, slot).quantization.scale());
    }
    if (!scales.empty())
      Coarsen(index, node.outputs, InternalStep(node, scales) / kLargestMultiplier);
  }

  WeightedLayer Layer(size_t index) const {
    const Node& node = graph_.nodes[index];
    return {graph_, node, OwnEncoding(index, 0),
            WeightFormatOf(node, plan_, index, plan_.grids[node.inputs[kWeightsSlot]])};
  }

  DataType ResultType(size_t index) const {
    return plan_.real_results[index] ? DataType::kFloat32 : plan_.types[index];
  }

  Encoding GroupEncoding(ValueId id, DataType type) const {
    const ValueId group = plan_.groups[id];
    if (type == DataType::kFloat32) return {};
    if (HasFixedScale(plan_.rules[group])) return FixedEncoding(plan_.rules[group], type);
    if (!plan_.grids[group].empty()) {
      // The type's highest value is the grid's, so that saturating clips as training did.
      const Grid& grid = plan_.grids[group][0];
      return {type, Quantization::PerTensor(grid.scale,
                                            IntegerBounds(type).highest - (grid.last - grid.zero))};
    }
    const Span& span = (type == DataType::kInt16 ? wide_ : narrow_)[group];
    return Cover(span.range, span.scale, type);
  }

  // What suits an operand by itself.
  Encoding OwnEncoding(size_t index, size_t slot) const {
    const Node& node = graph_.nodes[index];
    const DataType type = plan_.types[index];
    const Value& value = graph_.values[node.inputs[slot]];
    if (!value.is_constant()) return GroupEncoding(node.inputs[slot], type);

    const Range range = ConstantRange(value, value.values<float>());
    const double finest = std::max(FinestOperandScale(node), kFinestScale);
    if (type == DataType::kInt8 && NeedsSymmetricConstant(node, slot)) {
      const double scale = std::max(double{range.magnitude()} / INT8_MAX, finest);
      return {type, Quantization::PerTensor(ToScale(scale), 0)};
    }
    return Cover(range, std::max(CoveringScale(range, type), finest), type);
  }

  void CollectOperands(size_t index, std::vector<Encoding>& operands) const {
    const Node& node = graph_.nodes[index];
    const std::vector<ValueId> results = Reals(graph_, node.outputs);
    if (node.op->scales == ScaleRule::kWeighted) {
      const Encoding result = GroupEncoding(results[0], ResultType(index));
      const auto [weights, bias] = Layer(index).Finish(result);
      operands[0] = OwnEncoding(index, 0);
      operands[kWeightsSlot] = weights;
      operands[kBiasSlot] = bias;
      return;
    }
    const bool shared = node.op->scales == ScaleRule::kShared && !results.empty();
    for (size_t slot = 0; slot < node.inputs.size(); ++slot) {
      if (Reals(graph_, {node.inputs[slot]}).empty()) continue;
      operands[slot] =
          shared ? GroupEncoding(results[0], plan_.types[index]) : OwnEncoding(index, slot);
    }
  }

  void StoreWeights(const Node& node, std::vector<Encoding>& operands) const {
    // The LSTM of a .tflite file has a matrix for each gate, and one scale for that.
    const bool per_row = plan_.per_channel && node.op == &ops::kRecurrence;
    for (size_t slot = 0; slot < node.inputs.size(); ++slot) {
      if (!node.has_input(slot) || !HasOperand(node.op->storable_operands, slot)) continue;
      const Value& weights = graph_.values[node.inputs[slot]];
      std::vector<float> scales(per_row ? weights.type.shape[0] : 1, kFinestScale);
      ForEachStretch(weights, 0, [&](size_t row, std::span<const float> values) {
        float& scale = scales[row % scales.size()];
        scale = std::max(scale, ConstantRange(weights, values).magnitude() / INT8_MAX);
      });
      operands[slot] = {DataType::kInt8, {scales, std::vector<int32_t>(scales.size())}};
    }
  }

  Parameters Collect() const {
    Parameters parameters{.values = std::vector<Encoding>(graph_.values.size())};
    if (plan_.between == Between::kRoundOnce) parameters.rounding = Rounding::kHalfEven;
    for (const ValueId id : graph_.inputs) parameters.values[id] = GroupEncoding(id, plan_.io);
    for (const ValueId id : graph_.outputs) {
      parameters.outputs.push_back(GroupEncoding(id, plan_.io));
    }
    for (const Node& node : graph_.nodes) parameters.operands.emplace_back(node.inputs.size());
    ForEachIntegerNode([&](size_t index) {
      CollectOperands(index, parameters.operands[index]);
      for (const ValueId id : graph_.nodes[index].outputs) {
        parameters.values[id] = GroupEncoding(id, ResultType(index));
      }
    });
    for (size_t index = 0; index < graph_.nodes.size(); ++index) {
      if (plan_.stored_weights[index])
        StoreWeights(graph_.nodes[index], parameters.operands[index]);
    }
    return parameters;
  }

  const Graph& graph_;
  const Plan& plan_;
  // For the values that stand for groups, in 8 and in 16 bits.
  std::vector<Span> narrow_;
  std::vector<Span> wide_;
};

}  // namespace

Parameters ChooseParameters(const Graph& graph, const Plan& plan, std::span<const Range> ranges,
                            std::span<const Range> extremes) {
  return Chooser(graph, plan).Choose(ranges, extremes);
}

}  // namespace octavo::quantize
