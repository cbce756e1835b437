#include "quantize/rewrite.h"

#include <algorithm>
#include <map>
#include <set>
#include <string>
#include <utility>

#include "base/format.h"
#include "graph/editor.h"
#include "ops/elementwise/conversion.h"
#include "ops/evaluate.h"
#include "quantize/targets/integer_form.h"

namespace octavo::quantize {
namespace {

// Gives each float tensor a form for each encoding that it is written or read in.
class Forms : Editor {
 public:
  // `graph` starts as a copy of `source`.
  Forms(Graph& graph, const Graph& source, const Parameters& parameters)
      : Editor(graph), source_(source), parameters_(parameters), forms_(source.values.size()) {
    for (const Value& value : source.values) names_.insert(value.name);
    for (size_t index = 0; index < source.outputs.size(); ++index) {
      outputs_[source.outputs[index]] = parameters.outputs[index];
    }
  }

  void Run() {
    for (const ValueId id : source_.inputs) Write(id);
    Rebuild([&](Node& node) {
      UseForms(node, parameters_.operands[position()]);
      return false;
    });
    for (const auto& [id, encoding] : outputs_) Read(id, encoding);
    Commit();
    if (parameters_.rounding == Rounding::kFixedPoint) return;
    for (Node& node : graph_.nodes) {
      const auto is_scaled = [&](ValueId id) { return id != kAbsent && IsScaled(type(id)); };
      if (std::ranges::any_of(node.inputs, is_scaled) ||
          std::ranges::any_of(node.outputs, is_scaled))
        node.rounding = parameters_.rounding;
    }
  }

 private:
  struct Form {
    Encoding encoding;
    ValueId id;
  };

  bool HasForms(ValueId id) const {
    return id != kAbsent && source_.values[id].type.dtype == DataType::kFloat32 &&
           !source_.values[id].is_state;
  }

  void UseForms(Node& node, const std::vector<Encoding>& operands) {
    const bool only_measures = OnlyMeasures(source_, node);
    for (size_t slot = 0; slot < node.inputs.size(); ++slot) {
      ValueId& id = node.inputs[slot];
      if (!HasForms(id)) continue;
      id = Read(id, only_measures ? parameters_.values[id] : operands[slot]);
    }
    if (!operands.empty() && operands[0].dtype == DataType::kInt16) UseGeneralInt16Form(node);
    for (ValueId& id : node.outputs) id = Write(id);
  }

  ValueId Write(ValueId id) { return HasForms(id) ? AddForm(id, parameters_.values[id]) : id; }

  ValueId Read(ValueId id, const Encoding& encoding) {
    if (!HasForms(id)) return id;
    for (const Form& form : forms_[id]) {
      if (form.encoding == encoding) return form.id;
    }
    if (source_.values[id].is_constant()) {
      const ValueId added = AddForm(id, encoding);
      if (encoding != Encoding{}) graph_.values[added].data = Encode(source_.values[id], encoding);
      return added;
    }
    // LiteRT has no QUANTIZE between uint8 and int16.
    const Form written = forms_[id].front();
    const TypeSet types = written.encoding.dtype | encoding.dtype;
    const bool direct = !types.contains(DataType::kUint8) || !types.contains(DataType::kInt16);
    const ValueId operand = direct ? written.id : Read(id, {});
    const ValueId added = AddForm(id, encoding);
    const bool real = encoding.dtype == DataType::kFloat32;
    Emit(MakeNode(real ? ops::kDequantize : ops::kQuantize, NoAttributes{}, {operand}, {added}));
    return added;
  }

  // The value's own id and name go to the form that is a graph output, or else to the first.
  ValueId AddForm(ValueId id, const Encoding& encoding) {
    Value value = source_.values[id];
    value.type.dtype = encoding.dtype;
    value.type.quantization = encoding.quantization;
    const auto output = outputs_.find(id);
    ValueId added = id;
    if (output == outputs_.end() ? forms_[id].empty() : output->second == encoding) {
      graph_.values[id] = std::move(value);
    } else {
      value.name = UnusedName(Format("{}_{}", value.name, ToString(encoding.dtype)));
      added = Add(std::move(value));
    }
    forms_[id].push_back({encoding, added});
    return added;
  }

  std::string UnusedName(const std::string& wanted) {
    std::string name = wanted;
    while (!names_.insert(name).second) name = Format("{}_{}", wanted, ++renamed_);
    return name;
  }

  const Graph& source_;
  const Parameters& parameters_;
  // For each source value. A computed one's first form is the one that is written.
  std::vector<std::vector<Form>> forms_;
  std::map<ValueId, Encoding> outputs_;
  std::set<std::string> names_;
  int renamed_ = 0;
};

}  // namespace

Graph Rewrite(const Graph& graph, const Parameters& parameters) {
  Graph rewritten = graph;
  Forms(rewritten, graph, parameters).Run();
  return rewritten;
}

}  // namespace octavo::quantize
