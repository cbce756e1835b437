#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "graph/graph.h"
#include "ops/elementwise/activation.h"
#include "ops/layers/window.h"

namespace octavo::tflite {

// A node with the types of its tensors, as the file declares them. Nothing has checked the node
// yet, so a tensor that it lacks appears as a scalar of an unsupported type.
struct NodeView {
  const Graph& graph;
  const Node& node;

  const TensorType& Input(size_t index) const;
  const TensorType& Output(size_t index = 0) const;
  // Whether the first two operands may differ in shape, and one has more than four axes.
  bool BroadcastsManyAxes() const;
};

// A node's options in the file. Each call moves one field: into `value` when the file is read, and
// out of it when the file is written. So one function for each operator describes both.
//
// `id` is the field's id in its table. `fallback` is what the format means by leaving it out.
class Options {
 public:
  explicit Options(const NodeView& view) : view_(view) {}
  Options(const Options&) = delete;
  Options& operator=(const Options&) = delete;
  virtual ~Options() = default;

  const NodeView& view() const { return view_; }

  void Field(int id, bool& value, bool fallback = false);
  // These two are 32 bits in the file.
  void Field(int id, int& value, int fallback = 0) { Int32(id, value, fallback); }
  void Field(int id, int64_t& value, int fallback = 0);
  void Field(int id, float& value) { Float(id, value); }
  void Field(int id, std::vector<int64_t>& values) { Int32s(id, values); }
  void Field(int id, DataType& value);
  void Field(int id, ops::Activation& value);
  void Field(int id, ops::Padding& value);
  // An enumeration, by its code.
  void Field(int id, uint8_t& code) { Byte(id, code, 0); }
  virtual void Text(int id, std::string& text) = 0;

  // A field that repeats what the node's tensors say. It is written, and reading ignores it.
  template <class T>
  void Redundant(int id, T value) {
    Field(id, value);
  }

  // A custom operator's options go by name. One that the file leaves out keeps its value.
  virtual void Custom(const char* name, bool& value) = 0;
  virtual void Custom(const char* name, int64_t& value) = 0;
  virtual void Custom(const char* name, float& value) = 0;
  // MediaPipe's are the bytes of a C struct instead, which starts with these.
  virtual void Struct(std::span<int32_t> fields) = 0;

  // The types of an operator's inner steps.
  virtual void Intermediates(std::vector<TensorType>& types) = 0;

  // Marks the node as unsupported. `detail` says what Octavo lacks: "shuffled weights".
  void Refuse(std::string_view detail) { refusal_ = detail; }
  const std::string& refusal() const { return refusal_; }

 private:
  virtual void Byte(int id, uint8_t& value, uint8_t fallback) = 0;
  virtual void Int32(int id, int32_t& value, int32_t fallback) = 0;
  virtual void Float(int id, float& value) = 0;
  virtual void Int32s(int id, std::vector<int64_t>& values) = 0;

  NodeView view_;
  std::string refusal_;
};

// The numbers of the option tables that have fields.
enum class OptionsTable : uint8_t {
  kNone = 0,
  kConv2D = 1,
  kDepthwiseConv2D = 2,
  kPool2D = 5,
  kSvdf = 6,
  kFullyConnected = 8,
  kSoftmax = 9,
  kConcatenation = 10,
  kAdd = 11,
  kL2Norm = 12,
  kLocalResponseNormalization = 13,
  kResizeBilinear = 15,
  kReshape = 17,
  kSpaceToDepth = 19,
  kMul = 21,
  kGather = 23,
  kReducer = 27,
  kSub = 28,
  kDiv = 29,
  kSqueeze = 30,
  kStridedSlice = 32,
  kSplit = 35,
  kArgMax = 40,
  kTransposeConv = 49,
  kShape = 55,
  kArgMin = 57,
  kFakeQuant = 58,
  kPack = 59,
  kOneHot = 61,
  kUnpack = 64,
  kSequenceLstm = 71,
  kResizeNearestNeighbor = 74,
  kLeakyRelu = 75,
  kMirrorPad = 77,
  kSplitV = 79,
  kUnique = 80,
  kIf = 92,
  kWhile = 93,
  kDepthToSpace = 94,
  kBatchMatMul = 101,
  kCumsum = 102,
  kCallOnce = 103,
  kConv3D = 106,
  kVarHandle = 111,
  kGelu = 116,
};

}  // namespace octavo::tflite
