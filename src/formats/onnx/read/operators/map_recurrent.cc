#include <strings.h>

#include <algorithm>
#include <array>

#include "base/error.h"
#include "formats/onnx/gate_curves.h"
#include "formats/onnx/read/importer.h"
#include "formats/onnx/read/steps.h"
#include "ops/movement/concatenation.h"
#include "ops/movement/movement.h"
#include "ops/movement/reshape.h"
#include "ops/recurrent/recurrence.h"

namespace octavo::onnx {
namespace {

using Cell = ops::Recurrence::Cell;

// Those of all directions, one after the other.
std::vector<ops::GateCurve> CurvesOf(const Attributes& attributes, Cell cell, size_t directions) {
  std::vector<std::string_view> names = attributes.Texts("activations");
  std::vector<std::string_view> usual = {"Sigmoid", "Tanh", "Tanh"};
  usual.resize(CurveCount(cell));
  if (cell == Cell::kPlain) usual = {"Tanh"};
  for (size_t direction = 0; direction < directions && !attributes.Has("activations"); ++direction)
    names.insert(names.end(), usual.begin(), usual.end());
  if (names.size() < directions * usual.size())
    Fail("it has {} activations, but needs {}", names.size(), directions * usual.size());
  // Only the activations that take a parameter use one up.
  std::array lists = {attributes.Floats("activation_alpha"), attributes.Floats("activation_beta")};
  std::array<size_t, 2> used{};
  std::vector<ops::GateCurve> curves;
  for (const std::string_view name : names) {
    const auto* known = std::ranges::find_if(kGateCurves, [&](const GateCurveName& entry) {
      return name.size() == entry.name.size() &&
             strncasecmp(name.data(), entry.name.data(), name.size()) == 0;
    });
    if (known == kGateCurves.end()) Refuse("activation " + Quoted(name));
    std::array parameters = known->defaults;
    for (int index = 0; index < known->parameters; ++index) {
      if (used[index] < lists[index].size()) parameters[index] = lists[index][used[index]++];
    }
    curves.push_back({static_cast<ops::GateCurve::Kind>(known - kGateCurves.begin()), parameters[0],
                      parameters[1]});
  }
  return curves;
}

// The operands that have an item for each direction.
std::vector<ValueId> OperandsFor(Importer& node, const ops::Recurrence& layer, int direction) {
  const auto own = [&](size_t index, int rank, int axis = 0) {
    return node.Has(index) ? Item(node, node.InputOfRank(index, rank), axis, direction) : kAbsent;
  };
  node.Input(1);
  node.Input(2);
  std::vector<ValueId> operands = {node.InputOfRank(0, 3), own(1, 3), own(2, 3), kAbsent, kAbsent};
  if (node.Has(3)) {
    const ValueId both = Reshaped(node, own(3, 2), node.Integers({2, -1}));
    for (const int side : {0, 1}) operands[3 + side] = Item(node, both, 0, side);
  }
  operands.push_back(node.Has(4) ? CastTo(node, node.Input(4), DataType::kInt32) : kAbsent);
  operands.push_back(own(5, 3, layer.batch_first ? 1 : 0));
  if (layer.cell == Cell::kLstm)
    operands.insert(operands.end(), {own(6, 3, layer.batch_first ? 1 : 0), own(7, 2)});
  return operands;
}

template <Cell kCell>
void MapRecurrent(Importer& node) {
  const Attributes& attributes = node.attributes();
  const size_t way = attributes.Choice("direction", {"forward", "reverse", "bidirectional"});
  const int directions = way == 2 ? 2 : 1;
  ops::Recurrence layer{
      .cell = kCell,
      .batch_first = attributes.Flag("layout"),
      .sum_limit = attributes.Float("clip", 0),
      .couples_gates = kCell == Cell::kLstm && attributes.Flag("input_forget"),
      .resets_product = kCell == Cell::kGru && attributes.Flag("linear_before_reset")};
  attributes.Ignore("output_sequence");
  const int64_t cells = attributes.Integer("hidden_size", 0);
  for (const size_t index : {1, 2}) {
    const Sizes weights = node.Dimensions(node.InputOfRank(index, 3));
    if (weights.size() != 3 || Same(weights[0], directions).never()) {
      Fail("the weights have shape {}, but must be a matrix for each of {} direction(s)",
           octavo::ToString(weights), directions);
    }
    if (index == 2 && cells != 0 && Same(weights[2], cells).never())
      Fail("the weights have shape {}, but \"hidden_size\" is {}", octavo::ToString(weights),
           cells);
  }
  const std::vector<ops::GateCurve> curves = CurvesOf(attributes, kCell, directions);
  std::vector<std::vector<ValueId>> results(layer.results());
  for (int direction = 0; direction < directions; ++direction) {
    layer.backwards = way == 1 || direction == 1;
    std::copy_n(&curves[direction * CurveCount(kCell)], CurveCount(kCell), layer.curves.begin());
    const std::vector<ValueId> own =
        node.Steps(ops::kRecurrence, layer, OperandsFor(node, layer, direction),
                   std::vector<TensorType>(layer.results()));
    for (size_t index = 0; index < own.size(); ++index) results[index].push_back(own[index]);
  }
  for (size_t index = 0; index < std::min(results.size(), node.output_count()); ++index) {
    const int axis = (index == 0 ? 1 : 0) + (layer.batch_first ? 1 : 0);
    node.Finish(directions == 2
                    ? node.Step(ops::kPack, ops::AlongAxis{axis}, results[index])
                    : node.Apply(ops::kExpandDims, {results[index][0], node.Axes({axis})}));
  }
}

// ONNX Runtime rounds the operands to 8 bits as it runs. Here they stay as they are.
void MapDynamicLstm(Importer& node) {
  for (const size_t index : {1, 2}) {
    const auto parameter = [&](size_t slot) {
      const ValueId id = CastTo(node, node.Input(slot), DataType::kFloat32);
      return WithTrailingAxes(node, id, 3 - node.RankOf(id));
    };
    const ValueId codes =
        CastTo(node, node.Transposed(node.InputOfRank(index, 3), {0, 2, 1}), DataType::kFloat32);
    node.SetInput(
        index, Times(node, Minus(node, codes, parameter(7 + 2 * index)), parameter(6 + 2 * index)));
  }
  MapRecurrent<Cell::kLstm>(node);
}

}  // namespace

std::span<const Mapping> RecurrentMappings() {
  static constexpr auto kMappings = std::to_array<Mapping>({
      {"GRU", MapRecurrent<Cell::kGru>},
      {"LSTM", MapRecurrent<Cell::kLstm>},
      {"RNN", MapRecurrent<Cell::kPlain>},
      {"com.microsoft.DynamicQuantizeLSTM", MapDynamicLstm},
  });
  return kMappings;
}

}  // namespace octavo::onnx
