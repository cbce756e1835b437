#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string_view>
#include <tuple>
#include <vector>

#include "formats/onnx/write/encoder.h"
#include "formats/onnx/write/optimizer_traps.h"
#include "ops/facts.h"
#include "ops/op.h"

namespace octavo::onnx {

class Exporter;

// Where ONNX has the channels of an operator that works along the last axis.
enum class Channels { kLast, kFirst, kAnywhere };

// How one of Octavo's operators is written.
struct Spelling {
  const OpDef* op = nullptr;
  void (*write)(Exporter&) = nullptr;
  // The ONNX operator, where `write` serves several.
  std::string_view type;
  // ONNX Runtime lacks it for bool or narrow integers, so those go through int32.
  bool widens = false;
  Channels channels = Channels::kLast;
  // The lowest opset that has this form, if that is above the lowest that is written.
  int64_t opset = 0;
};

std::span<const Spelling> PlainSpellings();
std::span<const Spelling> BlockSpellings();
std::span<const Spelling> ControlSpellings();
std::span<const Spelling> ElementwiseSpellings();
std::span<const Spelling> LayerSpellings();
std::span<const Spelling> MovementSpellings();
std::span<const Spelling> SelectionSpellings();
std::span<const Spelling> SignalSpellings();

// Null for an operator that has no ONNX form.
const Spelling* FindSpelling(const OpDef& op);

// What a spelling sees of one node, which has passed its operator's checks. It writes the float
// form: quantized operands arrive dequantized, and results are clamped and quantized afterwards.
// For the operators that PutChannelsFirst wraps, the first operand and the result are NCHW.
class Exporter : public Encoder {
 public:
  struct Form {
    int64_t opset = 0;
    // int8 activations are uint8 ones of the same real values inside the file.
    bool drops_signs = false;
    // Float weights are stored as float16 where that loses nothing.
    bool halves_weights = false;
  };

  Exporter(Graph& graph, const Form& form);
  // For a body of the node that `outer` is writing.
  Exporter(Graph& graph, const Exporter& outer);

  std::vector<std::byte> Write(const MetadataFields& metadata, ExternalData* external);
  // The graph's last inputs are these wires of the graphs around it.
  Body WriteBody(std::string_view attribute, std::span<const Wire> captured);

  int64_t opset() const { return form_.opset; }
  const Node& node() const { return node_; }
  bool is_channels_first() const { return channels_first_; }
  std::string_view type() const { return spelling_->type; }
  const Value& operand(size_t slot) const { return graph_.values[OperandId(slot)]; }
  const Value& result(size_t index = 0) const { return graph_.values[node_.outputs[index]]; }
  const Facts& facts() const { return facts_; }
  // Whether the operand has this rank in every run.
  bool HasRank(size_t slot, int rank) const { return facts_.rank(OperandId(slot)) == rank; }
  // These two throw if the operand's rank is open.
  const Sizes& SizesOf(size_t slot) const;
  int RankOf(size_t slot) const { return static_cast<int>(SizesOf(slot).size()); }
  // An axis of the operand. It counts from the front, unless the rank is open.
  int64_t AxisOf(size_t slot, int64_t axis) const;

  // A tensor of the file, and what its elements stand for.
  struct Stored {
    Wire wire;
    TensorType type;
  };

  // kNone for an operand that is left out. With an `order`, the axes are in that. Constants are
  // rearranged here, not in the file.
  Wire Input(size_t slot, const std::vector<int64_t>& order = {});
  std::vector<Wire> Inputs();
  // Whether the operand is, or is dequantized from, a constant with scales.
  bool IsStoredConstant(size_t slot) const;
  // Whether some node looks rows up in these codes.
  bool LooksUp(const Value& codes) const { return tables_.contains(codes.data.value().Hash()); }
  // What Input converts to float.
  Stored StoredInput(size_t slot, const std::vector<int64_t>& order = {});
  // In the operand's own type.
  Wire Codes(size_t slot) { return WireOf(OperandId(slot)); }
  Wire ShapeOf(size_t slot, Settings settings = {});
  // An operand of any integer type, as an int64 vector.
  Wire List(size_t slot);
  // The elements of such an operand. Throws, calling it by its `role`, unless it is a constant.
  std::vector<int64_t> ConstantList(size_t slot, std::string_view role) const;
  // One of them. Beside an operand that only a run knows, nothing has checked that it is there.
  int64_t ConstantAt(size_t slot, std::string_view role, int64_t index = 0) const;
  // A scalar of the type that Input gives for the operand.
  Wire ScalarLike(size_t slot, float number);

  Wire ZeroPoint(const TensorType& type);
  Wire Dequantize(Wire codes, const TensorType& type);

  // Makes this the next result.
  void Finish(Wire wire);
  // The same for a tensor that is already as it is stored.
  void FinishCodes(Wire wire);

 private:
  // Throws if it is left out. Inference stops at an open rank, and may not have asked for it.
  ValueId OperandId(size_t slot) const;
  // All but the inputs that have a wire already.
  Body WriteGraph();
  void WriteNode(const Node& node);
  Wire WireOf(ValueId id);
  bool Widens(const TensorType& type) const;
  bool IsTakenForInteger() const;
  bool LosesSign(const TensorType& type) const;
  // The constant that an operand is, or is dequantized from. Null if there is none.
  const Value* ConstantBehind(size_t slot) const;
  bool NeedsUnsignedWeights(const Value& weights) const;
  Stored StoredConstant(size_t slot, const Value& constant, const std::vector<int64_t>& order);
  Stored StoredActivation(ValueId id);
  Wire Convert(std::string_view type, Wire wire, const TensorType& codes);
  Wire Clamp(Wire wire);

  const Graph& graph_;
  Facts facts_;
  Form form_;
  bool is_body_ = false;
  std::vector<int> producers_;
  Surroundings around_;
  std::set<uint64_t> tables_;
  std::map<ValueId, Wire> wires_;
  // What DequantizeLinear made of these codes.
  std::map<Wire, Wire> reals_;
  // The uint8 forms of int8 tensors.
  std::map<ValueId, Wire> unsigned_;
  std::map<std::tuple<const Value*, std::vector<int64_t>, DataType>, Stored> rearranged_;

  Node node_;
  const Spelling* spelling_ = nullptr;
  bool channels_first_ = false;
  size_t finished_ = 0;
};

}  // namespace octavo::onnx
