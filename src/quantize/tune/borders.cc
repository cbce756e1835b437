#include "quantize/tune/borders.h"

#include <algorithm>
#include <map>
#include <utility>

#include "graph/editor.h"
#include "ops/elementwise/arithmetic.h"
#include "ops/kinds.h"
#include "quantize/tune/channel_families.h"
#include "quantize/tune/equalize.h"

namespace octavo::quantize {
namespace {

// The shares that even channels must cut the noise to. A float function among integer ones costs
// most time, and a MUL there some.
constexpr float kWorthFloatFunction = 0.04F;
constexpr float kWorthCostlyFactors = 0.25F;
constexpr float kWorthFloatMove = 0.5F;
// On fewer values, a channel's extremes say little about other data: a class that no sample showed
// has a small logit. Such tensors get factors only if they are very uneven.
constexpr double kTellingValues = 2000;

// An open size, but for the batch, counts as a short sentence.
double ValuesPerChannel(const Value& value) {
  constexpr double kOpenSize = 32;
  double count = 1;
  for (int axis = 0; axis + 1 < value.type.shape.rank(); ++axis) {
    count *= !value.is_open(axis) ? value.type.shape[axis] : axis == 0 ? 1 : kOpenSize;
  }
  return count;
}

// The tensors whose channels Equalize can scale as things are.
std::vector<bool> ScalableValues(const Graph& graph, const Plan& plan,
                                 const std::vector<ChannelRanges>& extremes) {
  std::vector<bool> scalable(graph.values.size());
  for (const ChannelFamily& family : FindChannelFamilies(graph, plan, extremes)) {
    for (const auto& [id, slots] : family.slots) scalable[id] = true;
  }
  return scalable;
}

class BorderEditor : Editor {
 public:
  BorderEditor(Graph& graph, const Plan& plan, int64_t samples,
               std::vector<ChannelRanges>& extremes)
      : Editor(graph),
        plan_(plan),
        samples_(samples),
        extremes_(extremes),
        scalable_(ScalableValues(graph, plan, extremes)),
        read_as_bytes_(graph.values.size()),
        read_as_real_(graph.values.size()),
        multiplied_(graph.values.size()) {
    for (const ValueId id : graph.outputs) read_as_real_[id] = plan.io == DataType::kFloat32;
    for (size_t index = 0; index < graph.nodes.size(); ++index) {
      const Node& node = graph.nodes[index];
      for (const ValueId id : Activations(graph, node.inputs)) {
        if (TakesFactors(index, node)) read_as_bytes_[id] = true;
        if (!plan.is_integer(index) && !OnlyMeasures(graph, node)) read_as_real_[id] = true;
      }
      if (node.op->scales != ScaleRule::kWeighted) continue;
      multiplied_[node.inputs[0]] = multiplied_[node.outputs[0]] = true;
    }
  }

  std::vector<NodePrecision> Run() {
    for (const ValueId id : Reals(graph_, graph_.inputs)) {
      if (plan_.io == DataType::kFloat32 && read_as_bytes_[id] && !scalable_[id]) ScaleAfter(id);
    }
    Rebuild([&](Node& node) {
      const size_t index = position();
      for (ValueId& id : node.inputs) {
        const auto twin = twins_.find(id);
        if (twin != twins_.end() &&
            (TakesFactors(index, node) || (plan_.is_integer(index) && twin->second.is_written))) {
          id = twin->second.id;
        }
      }
      Append(node);
      precisions_.push_back(plan_.precisions[index]);
      for (const ValueId id : Reals(graph_, node.outputs)) {
        if (!plan_.writes_integers(index)) {
          // A layer norm or a MUL has factors of its own. A residual stream's would serve it all.
          const bool has_own = scalable_[id] && (plan_.between == Between::kIntegers ||
                                                 IsRowwise(node) || node.op == &ops::kMul);
          if (read_as_bytes_[id] && !has_own) ScaleAfter(id);
        } else if (kEightBit.contains(plan_.types[index]) && read_as_real_[id] && !scalable_[id]) {
          ScaleWithin(node, id);
        }
      }
      return true;
    });
    return std::move(precisions_);
  }

 private:
  // A tensor's form on the integer side of its border.
  struct Twin {
    ValueId id;
    bool is_written;
  };

  bool TakesFactors(size_t index, const Node& node) const {
    return kEightBit.contains(plan_.types[index]) &&
           (node.op->scales == ScaleRule::kWeighted || plan_.between != Between::kIntegers);
  }

  bool WantsFactors(ValueId id) const {
    const Value& tensor = value(id);
    if (extremes_[id].size() < 2 || tensor.type.shape.rank() == 0 ||
        std::ssize(extremes_[id]) != tensor.type.shape.back()) {
      return false;
    }
    const bool telling = ValuesPerChannel(tensor) * samples_ >= kTellingValues;
    if (plan_.between != Between::kIntegers && (telling || !(multiplied_[id] || read_as_real_[id])))
      return true;
    return multiplied_[id] && HasUnevenChannels(extremes_[id], kWorthCostlyFactors);
  }

  ValueId AddTwin(ValueId id, bool is_written) {
    const ValueId twin = AddLike(id, value(id).name + "/equalized");
    extremes_.resize(graph_.values.size());
    extremes_[twin] = extremes_[id];
    twins_[id] = {twin, is_written};
    return twin;
  }

  void Multiply(ValueId operand, ValueId result, ValueId twin) {
    const ValueId ones =
        Vector(std::vector<float>(extremes_[twin].size(), 1), value(twin).name + "/factors");
    extremes_.resize(graph_.values.size());
    Emit(MakeNode(ops::kMul, ops::Arithmetic{}, {operand, ones}, {result}));
    precisions_.push_back({DataType::kFloat32});
  }

  void ScaleAfter(ValueId id) {
    if (!WantsFactors(id)) return;
    const ValueId twin = AddTwin(id, /*is_written=*/false);
    Multiply(id, twin, twin);
  }

  void ScaleWithin(const Node& writer, ValueId id) {
    if (!WantsFactors(id)) return;
    const ValueId twin = AddTwin(id, /*is_written=*/true);
    Redirect(id, twin);
    Producer(twin)->name = NodeName(graph_, writer);
    Multiply(twin, id, twin);
  }

  const Plan& plan_;
  double samples_;
  std::vector<ChannelRanges>& extremes_;
  std::vector<bool> scalable_;
  std::vector<bool> read_as_bytes_;
  std::vector<bool> read_as_real_;
  // The operands and results of layers.
  std::vector<bool> multiplied_;
  std::map<ValueId, Twin> twins_;
  std::vector<NodePrecision> precisions_;
};

}  // namespace

std::vector<NodePrecision> FloatBeforeUnevenOperands(const Graph& graph, const Plan& plan,
                                                     const std::vector<ChannelRanges>& extremes) {
  std::vector<NodePrecision> precisions = plan.precisions;
  if (!plan.target->allows_float) return precisions;
  const bool among_integers = plan.between == Between::kIntegers;
  Graph bordered = graph;
  std::vector<ChannelRanges> more = extremes;
  const std::vector<NodePrecision> with_borders = AddBorderFactors(bordered, plan, INT32_MAX, more);
  const std::vector<bool> scalable =
      ScalableValues(bordered, Replanned(bordered, plan, with_borders), more);
  const std::vector<int> producers = FindProducers(graph);
  for (size_t index = 0; index < graph.nodes.size(); ++index) {
    if (!IsEightBitLayer(graph, plan, index)) continue;
    const ValueId operand = graph.nodes[index].inputs[0];
    const int producer = producers[operand];
    if (producer < 0 || scalable[operand]) continue;
    const Node& node = graph.nodes[producer];
    if (among_integers ? node.op->has(Trait::kSelfGated) &&
                             HasUnevenChannels(extremes[operand], kWorthFloatFunction)
                       : node.op->scales == ScaleRule::kShared &&
                             HasUnevenChannels(extremes[operand], kWorthFloatMove)) {
      precisions[producer] = {DataType::kFloat32};
    }
  }
  return precisions;
}

std::vector<NodePrecision> AddBorderFactors(Graph& graph, const Plan& plan, int64_t samples,
                                            std::vector<ChannelRanges>& extremes) {
  return BorderEditor(graph, plan, samples, extremes).Run();
}

bool IsBorderFactor(const Graph& graph, const Node& node, ValueId first_added) {
  if (node.op != &ops::kMul || !graph.values[node.inputs[1]].is_constant()) return false;
  // Its factors were added right after the twin.
  const ValueId twin = std::max(node.inputs[0], node.outputs[0]);
  return twin >= first_added && node.inputs[1] == twin + 1;
}

void RemoveIdleFactors(Graph& graph, ValueId first_added, std::vector<NodePrecision>& precisions) {
  std::vector<Node> nodes;
  std::vector<NodePrecision> kept;
  std::map<ValueId, ValueId> originals;
  for (size_t index = 0; index < graph.nodes.size(); ++index) {
    Node& node = graph.nodes[index];
    if (IsBorderFactor(graph, node, first_added) &&
        std::ranges::all_of(graph.values[node.inputs[1]].values<float>(),
                            [](float factor) { return factor == 1; })) {
      const auto [original, twin] = std::minmax(node.inputs[0], node.outputs[0]);
      originals[twin] = original;
    } else {
      nodes.push_back(std::move(node));
      kept.push_back(precisions[index]);
    }
  }
  graph.nodes = std::move(nodes);
  precisions = std::move(kept);
  Renumber(graph, originals);
}

}  // namespace octavo::quantize
