#include "formats/onnx/write/exporter.h"

#include <algorithm>
#include <set>

#include "base/error.h"
#include "ops/blocks/block_product.h"
#include "ops/elementwise/conversion.h"
#include "ops/evaluate.h"
#include "ops/kinds.h"
#include "ops/layers/channels_first.h"
#include "ops/movement/movement.h"
#include "passes/fuse.h"
#include "passes/integers/stored_constants.h"

namespace octavo::onnx {

const Spelling* FindSpelling(const OpDef& op) {
  for (const auto family :
       {PlainSpellings, BlockSpellings, ControlSpellings, ElementwiseSpellings, LayerSpellings,
        MovementSpellings, SelectionSpellings, SignalSpellings}) {
    for (const Spelling& spelling : family()) {
      if (spelling.op == &op) return &spelling;
    }
  }
  return nullptr;
}

Exporter::Exporter(Graph& graph, const Form& form)
    : graph_(graph),
      facts_(graph),
      form_(form),
      producers_(FindProducers(graph)),
      around_(FindSurroundings(graph)) {
  for (const Node& node : graph.nodes) {
    if (node.op == &ops::kBlockLookup && graph.values[node.inputs[0]].data)
      tables_.insert(graph.values[node.inputs[0]].data->Hash());
  }
}

Exporter::Exporter(Graph& graph, const Exporter& outer) : Exporter(graph, outer.form_) {
  ShareWiresWith(outer);
  is_body_ = true;
}

std::vector<std::byte> Exporter::Write(const MetadataFields& metadata, ExternalData* external) {
  const Body ports = WriteGraph();
  return Encode(graph_.name, ports.inputs, ports.outputs, opset(), metadata, external);
}

Encoder::Body Exporter::WriteBody(std::string_view attribute, std::span<const Wire> captured) {
  const std::span<const ValueId> inputs = std::span(graph_.inputs).last(captured.size());
  for (size_t index = 0; index < inputs.size(); ++index) wires_[inputs[index]] = captured[index];
  Body body = InContext("subgraph " + Quoted(graph_.name), [&] { return WriteGraph(); });
  body.attribute = attribute;
  body.name = graph_.name.empty() ? attribute : graph_.name;
  body.steps = TakeSteps();
  return body;
}

Encoder::Body Exporter::WriteGraph() {
  Body ports;
  for (const ValueId id : graph_.inputs) {
    if (wires_.contains(id)) continue;
    wires_[id] = AddWire(graph_.values[id].name);
    ports.inputs.push_back({wires_[id], graph_.values[id]});
  }
  for (const Node& node : graph_.nodes) {
    InContext([&] { return Describe(graph_, node); }, [&] { WriteNode(node); });
  }
  std::set<ValueId> listed;
  // Each output of a subgraph must be the result of one of its nodes.
  if (is_body_) listed.insert(graph_.inputs.begin(), graph_.inputs.end());
  for (const ValueId id : graph_.outputs) {
    const Value& value = graph_.values[id];
    const bool needs_copy = value.is_constant() || !listed.insert(id).second;
    ports.outputs.push_back({needs_copy ? Named(WireOf(id), value.name) : WireOf(id), value});
  }
  return ports;
}

void Exporter::WriteNode(const Node& node) {
  facts_.Infer(node);
  node_ = ops::Unwrapped(node);
  channels_first_ = node_.op != node.op;
  spelling_ = FindSpelling(*node_.op);
  node_name_ = NodeName(graph_, node);
  finished_ = 0;
  spelling_->write(*this);
  node_name_.clear();
}

ValueId Exporter::OperandId(size_t slot) const {
  if (!node_.has_input(slot)) Fail("input {} is missing", slot);
  return node_.inputs[slot];
}

const Sizes& Exporter::SizesOf(size_t slot) const {
  const Sizes* sizes = facts_.shape(OperandId(slot));
  if (sizes == nullptr) {
    Fail("an ONNX file needs the number of axes of {}, which only a run shows",
         Quoted(operand(slot).name));
  }
  return *sizes;
}

int64_t Exporter::AxisOf(size_t slot, int64_t axis) const {
  return operand(slot).open_rank ? axis : ResolveAxis(axis, RankOf(slot));
}

Wire Exporter::WireOf(ValueId id) {
  if (wires_.contains(id)) return wires_[id];
  const Value& value = graph_.values[id];
  const bool is_number = value.type.shape.rank() == 0 && !IsScaled(value.type);
  return wires_[id] = is_number ? Shared(value) : Constant(value);
}

bool Exporter::Widens(const TensorType& type) const {
  return spelling_->widens && (kQuantized | DataType::kBool).contains(type.dtype) &&
         !IsScaled(type);
}

bool Exporter::LosesSign(const TensorType& type) const {
  return form_.drops_signs && type.dtype == DataType::kInt8 && IsScaled(type) &&
         !type.quantization.per_channel() && !type.quantization.four_bit;
}

bool Exporter::IsTakenForInteger() const {
  if (!SumsProducts(node_) || result().type.dtype != DataType::kFloat32 ||
      !around_.dequantized[node_.inputs[0]])
    return false;
  // Float weights also take in the factors and batch norms that lie before a QuantizeLinear.
  return !around_.dequantized[node_.inputs[kWeightsSlot]] ||
         (node_.op->scales == ScaleRule::kWeighted && around_.quantized_later[node_.outputs[0]]);
}

Wire Exporter::Input(size_t slot, const std::vector<int64_t>& order) {
  if (!node_.has_input(slot)) return Wire::kNone;
  auto [wire, type] = StoredInput(slot, order);
  if (IsScaled(type)) {
    wire = Dequantize(wire, type);
  } else if (type.dtype == DataType::kFloat16) {
    wire = Cast(wire, DataType::kFloat32);
  } else if (Widens(type)) {
    wire = Cast(wire, DataType::kInt32);
  }
  return slot == 0 && IsTakenForInteger() ? Op(kFence, {wire}) : wire;
}

std::vector<Wire> Exporter::Inputs() {
  std::vector<Wire> inputs;
  while (inputs.size() < node_.inputs.size()) inputs.push_back(Input(inputs.size()));
  return inputs;
}

const Value* Exporter::ConstantBehind(size_t slot) const {
  ValueId id = OperandId(slot);
  if (const int producer = producers_[id];
      producer >= 0 && graph_.nodes[producer].op == &ops::kDequantize) {
    id = graph_.nodes[producer].inputs[0];
  }
  return graph_.values[id].is_constant() ? &graph_.values[id] : nullptr;
}

bool Exporter::IsStoredConstant(size_t slot) const {
  return ConstantBehind(slot) != nullptr && IsScaled(ConstantBehind(slot)->type);
}

Exporter::Stored Exporter::StoredInput(size_t slot, const std::vector<int64_t>& order) {
  const bool looks_behind = !order.empty() || SumsProducts(node_);
  if (const Value* constant = ConstantBehind(slot);
      constant != nullptr && (looks_behind || constant == &operand(slot))) {
    return StoredConstant(slot, *constant, order);
  }
  Stored stored = StoredActivation(OperandId(slot));
  if (order.empty()) return stored;
  int& axis = stored.type.quantization.axis;
  axis = static_cast<int>(std::ranges::find(order, axis) - order.begin());
  return {Op("Transpose", {stored.wire}, {{"perm", order}}), stored.type};
}

// ONNX Runtime multiplies those exactly, though more slowly.
bool Exporter::NeedsUnsignedWeights(const Value& weights) const {
  if (weights.type.dtype != DataType::kInt8 || !IsScaled(weights.type) ||
      operand(0).type.dtype == DataType::kInt16)
    return false;
  // Its ConvInteger gives the image the part of the weights.
  if (channels_first_ && result().type.dtype == DataType::kInt32) return true;
  return SaturatesPairs(node_, weights, channels_first_ ? operand(0).type.shape[1] : 0);
}

Exporter::Stored Exporter::StoredConstant(size_t slot, const Value& constant,
                                          const std::vector<int64_t>& order) {
  const bool is_weights = SumsProducts(node_) && slot == kWeightsSlot;
  const bool loses_sign = is_weights ? NeedsUnsignedWeights(constant) : LosesSign(constant.type);
  const bool halves = is_weights && form_.halves_weights && FitsHalves(constant);
  if (order.empty() && !loses_sign && !halves) {
    return {WireOf(static_cast<ValueId>(&constant - graph_.values.data())), constant.type};
  }
  const DataType dtype = loses_sign ? DataType::kUint8 : constant.type.dtype;
  const auto [entry, is_new] = rearranged_.try_emplace({&constant, order, dtype});
  if (is_new) {
    Value written = WithSign(order.empty() ? constant : Transposed(constant, order), dtype);
    if (halves) written = InHalves(std::move(written));
    entry->second = {Constant(written), written.type};
  }
  return entry->second;
}

Exporter::Stored Exporter::StoredActivation(ValueId id) {
  const TensorType& type = graph_.values[id].type;
  if (!LosesSign(type)) return {WireOf(id), type};
  const TensorType relabelled = WithSign(type, DataType::kUint8);
  if (!unsigned_.contains(id)) {
    unsigned_[id] = Convert("QuantizeLinear", Dequantize(WireOf(id), type), relabelled);
  }
  return {unsigned_[id], relabelled};
}

Wire Exporter::ShapeOf(size_t slot, Settings settings) {
  const auto codes = unsigned_.find(OperandId(slot));
  return Op("Shape", {codes != unsigned_.end() ? codes->second : Codes(slot)}, std::move(settings));
}

Wire Exporter::List(size_t slot) {
  if (operand(slot).is_constant()) return Integers(ConstantList(slot, {}));
  Wire list = Codes(slot);
  if (operand(slot).type.dtype != DataType::kInt64) list = Cast(list, DataType::kInt64);
  return HasRank(slot, 1) ? list : Op("Reshape", {list, Integers({-1})});
}

std::vector<int64_t> Exporter::ConstantList(size_t slot, std::string_view role) const {
  const Value& value = operand(slot);
  if (!value.is_constant()) Fail("for an ONNX file, its {} must be constant", role);
  std::vector<int64_t> elements;
  while (std::ssize(elements) < value.type.shape.count()) {
    elements.push_back(ops::IntegerAt({&value.type, value.data->data()}, std::ssize(elements)));
  }
  return elements;
}

int64_t Exporter::ConstantAt(size_t slot, std::string_view role, int64_t index) const {
  const std::vector<int64_t> elements = ConstantList(slot, role);
  if (index >= std::ssize(elements))
    Fail("its {} must have at least {} element(s), not {}", role, index + 1, elements.size());
  return elements[index];
}

Wire Exporter::ScalarLike(size_t slot, float number) {
  const TensorType& type = operand(slot).type;
  if (IsScaled(type) || type.dtype == DataType::kFloat32) return Float(number);
  return Cast(Float(number), Widens(type) ? DataType::kInt32 : type.dtype);
}

Wire Exporter::ZeroPoint(const TensorType& type) {
  const std::vector<int32_t>& zeros = type.quantization.zero_points;
  Value value{.type = type};
  value.type.shape = zeros.size() > 1 ? Shape{std::ssize(zeros)} : Shape{};
  Dispatch<kQuantized | DataType::kInt32>(type.dtype, [&]<class T>() {
    value.data = SharedBytes(std::vector<T>(zeros.begin(), zeros.end()));
  });
  return Shared(value);
}

Wire Exporter::Convert(std::string_view type, Wire wire, const TensorType& codes) {
  const Quantization& scales = codes.quantization;
  const Shape shape = scales.per_channel() ? Shape{std::ssize(scales.scales)} : Shape{};
  const Wire scale = Shared(ConstantOf(shape, scales.scales));
  Settings settings;
  if (scales.per_channel()) settings.push_back({"axis", int64_t{scales.axis}});
  // ONNX Runtime fuses a convolution and a bias without zero points, but not a Gemm.
  const bool implied =
      (codes.dtype == DataType::kInt32 || (scales.per_channel() && IsImageOperator(node_))) &&
      std::ranges::all_of(scales.zero_points, [](int32_t zero) { return zero == 0; });
  return Op(type, {wire, scale, implied ? Wire::kNone : ZeroPoint(codes)}, settings);
}

Wire Exporter::Dequantize(Wire codes, const TensorType& type) {
  if (!reals_.contains(codes)) reals_[codes] = Convert("DequantizeLinear", codes, type);
  return reals_[codes];
}

Wire Exporter::Clamp(Wire wire) {
  const ops::Activation* activation = FusedActivation(node_);
  if (activation == nullptr || *activation == ops::Activation::kNone) return wire;
  const Bounds<float> bounds = RealBounds(*activation);
  const TensorType& type = result().type;
  if (IsScaled(type) && Saturates(bounds, type)) return wire;
  if (*activation != ops::Activation::kRelu) {
    return Op("Clip", {wire, ScalarLike(0, bounds.lowest), ScalarLike(0, bounds.highest)});
  }
  return kIndices.contains(type.dtype) ? Op("Max", {wire, ScalarLike(0, 0)}) : Op("Relu", {wire});
}

void Exporter::Finish(Wire wire) {
  wire = Clamp(wire);
  TensorType type = result(finished_).type;
  // In a .tflite, these operators keep the codes even if the result claims another scale.
  const bool keeps_codes = node_.rounding == Rounding::kFixedPoint &&
                           node_.op->scales == ScaleRule::kShared && !IsJoin(node_);
  const auto source = std::ranges::find_if(node_.inputs, [&](ValueId id) {
    return id != kAbsent && graph_.values[id].type.dtype == type.dtype;
  });
  if (source != node_.inputs.end()) {
    if (keeps_codes) type = graph_.values[*source].type;
    if (Widens(type)) wire = Cast(wire, type.dtype);
  }
  if (!IsScaled(type)) return FinishCodes(wire);
  if (!LosesSign(type)) return FinishCodes(Convert("QuantizeLinear", wire, type));
  const Value& value = result(finished_);
  const Wire codes =
      Named(Convert("QuantizeLinear", wire, WithSign(type, DataType::kUint8)), value.name);
  unsigned_[node_.outputs[finished_]] = codes;
  // These two are left out unless something needs the int8 codes themselves.
  const Wire reals = Dequantize(codes, WithSign(value.type, DataType::kUint8));
  FinishCodes(Convert("QuantizeLinear", reals, value.type));
}

void Exporter::FinishCodes(Wire wire) {
  const ValueId id = node_.outputs[finished_++];
  wires_[id] = Named(wire, graph_.values[id].name);
}

}  // namespace octavo::onnx
