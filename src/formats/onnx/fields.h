#pragma once

#include <cstdint>

// The numbers by which an ONNX file marks the fields and types that Octavo reads or writes.
namespace octavo::onnx {

struct ModelField {
  static constexpr uint32_t kIrVersion = 1, kProducer = 2, kProducerVersion = 3, kDomain = 4,
                            kVersion = 5, kDoc = 6, kGraph = 7, kOpset = 8, kProperty = 14,
                            kFunction = 25;
};
struct OpsetField {
  static constexpr uint32_t kDomain = 1, kVersion = 2;
};
struct FunctionField {
  static constexpr uint32_t kName = 1, kInput = 4, kOutput = 5, kNode = 7, kOpset = 9, kDomain = 10,
                            kDefault = 11, kOverload = 13;
};
struct GraphField {
  static constexpr uint32_t kNode = 1, kName = 2, kInitializer = 5, kDoc = 10, kInput = 11,
                            kOutput = 12, kValueInfo = 13, kSparseInitializer = 15, kProperty = 16;
};
struct NodeField {
  static constexpr uint32_t kInput = 1, kOutput = 2, kName = 3, kOp = 4, kAttribute = 5,
                            kDomain = 7, kOverload = 8;
};
struct AttributeField {
  static constexpr uint32_t kName = 1, kFloat = 2, kInteger = 3, kText = 4, kTensor = 5, kGraph = 6,
                            kFloats = 7, kIntegers = 8, kTexts = 9, kKind = 20, kReference = 21;
};
struct TensorField {
  static constexpr uint32_t kSize = 1, kType = 2, kFloats = 4, kInt32s = 5, kInt64s = 7, kName = 8,
                            kRaw = 9, kDoubles = 10, kExternal = 13, kLocation = 14;
};
struct EntryField {
  static constexpr uint32_t kKey = 1, kValue = 2;
};
// A graph's input or output. Its type holds a tensor type, whose shape holds axes.
struct PortField {
  static constexpr uint32_t kName = 1, kType = 2, kDoc = 3, kProperty = 4;
  static constexpr uint32_t kTensorType = 1;
  static constexpr uint32_t kElementType = 1, kShape = 2;
  static constexpr uint32_t kAxis = 1;
  static constexpr uint32_t kAxisSize = 1, kAxisName = 2;
};

enum class AttributeKind : uint8_t {
  kFloat = 1,
  kInteger,
  kText,
  kTensor,
  kGraph,
  kFloats,
  kIntegers,
  kTexts
};

enum class ElementType : uint8_t {
  kUndefined = 0,
  kFloat32 = 1,
  kUint8 = 2,
  kInt8 = 3,
  kUint16 = 4,
  kInt16 = 5,
  kInt32 = 6,
  kInt64 = 7,
  kBool = 9,
  kFloat16 = 10,
  kFloat64 = 11,
  kBfloat16 = 16,
  kUint4 = 21,
  kInt4 = 22,
};

}  // namespace octavo::onnx
