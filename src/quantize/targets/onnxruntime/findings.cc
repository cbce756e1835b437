#include <algorithm>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "formats/onnx/write/optimizer_traps.h"
#include "graph/bodies.h"
#include "ops/elementwise/conversion.h"
#include "ops/evaluate.h"
#include "ops/kinds.h"
#include "ops/unsupported.h"
#include "passes/fuse.h"
#include "quantize/targets/onnxruntime/file_nodes.h"
#include "quantize/targets/onnxruntime/onnxruntime.h"

namespace octavo::quantize::ort {
namespace {

using Kind = TargetFinding::Kind;

struct Fault {
  Kind kind;
  std::string_view reason;
};

void AddFinding(const Graph& graph, const Node& node, const Fault& fault, TargetReport& report) {
  report.findings.push_back({fault.kind, NodeName(graph, node),
                             node.op_name.empty() ? std::string(node.op->name) : node.op_name,
                             std::string(fault.reason)});
}

class NodeExaminer {
 public:
  // `is_fenced` tells that the file keeps the optimizer away from its float layers. `file` is null
  // for a subgraph.
  NodeExaminer(const Graph& graph, const FileNodes* file, bool is_fenced)
      : graph_(graph),
        file_(file),
        is_fenced_(is_fenced),
        readers_(CountReaders(graph)),
        producers_(FindProducers(graph)),
        around_(onnx::FindSurroundings(graph)) {}

  std::optional<Fault> Judge(const Node& node) const {
    if (node.op == &ops::kUnsupported) return Fault{Kind::kUnchecked, "Octavo does not have it"};
    if (!node.has_input(0) || node.outputs.empty()) return std::nullopt;
    const TensorType& result = TypeOf(node.outputs[0]);
    if (SumsProducts(node) && node.has_input(kWeightsSlot)) return JudgeProduct(node);
    if (OnlyCarries(node) || !node.bodies.empty()) return std::nullopt;
    if (!IsScaled(result)) {
      if (result.dtype != DataType::kFloat32 || OnlySelects(node)) return std::nullopt;
      return FusesCodes(graph_, node) ? kWrittenInFloat : kNoKernel;
    }
    if (!FusesCodes(graph_, node)) return kNoKernel;
    if (OnlySelects(node) && !IsJoin(node)) return std::nullopt;
    if (result.dtype == DataType::kInt16) return kTooWide;
    if (std::ranges::any_of(node.inputs, [&](ValueId id) {
          return id != kAbsent && TypeOf(id).dtype == DataType::kFloat32;
        })) {
      return Fault{Kind::kFloat, "one of its operands is in float"};
    }
    if (std::ranges::any_of(node.inputs, [&](ValueId id) { return StaysSigned(id); }) ||
        StaysSigned(node.outputs[0])) {
      return kSigned;
    }
    return std::nullopt;
  }

 private:
  static constexpr Fault kWrittenInFloat{Kind::kFloat, "the file has it in float"};
  static constexpr Fault kNoKernel{Kind::kFloat, "ONNX Runtime has it only in float"};
  static constexpr Fault kTooWide{Kind::kFloat, "ONNX Runtime has no kernel for int16 or int4"};
  static constexpr Fault kSigned{
      Kind::kFloat,
      "ONNX Runtime's kernels need uint8, and it converts only inner int8 tensors with one reader"};

  const TensorType& TypeOf(ValueId id) const { return graph_.values[id].type; }

  bool StaysSigned(ValueId id) const {
    if (id == kAbsent || TypeOf(id).dtype != DataType::kInt8 || graph_.values[id].is_constant())
      return false;
    return producers_[id] < 0 || readers_[id] > 1 || std::ranges::count(graph_.outputs, id) > 0;
  }

  std::optional<Fault> JudgeProduct(const Node& node) const {
    const ValueId data = node.inputs[0];
    const ValueId result = node.outputs[0];
    const Value& weights = graph_.values[node.inputs[kWeightsSlot]];
    if (!IsScaled(TypeOf(data))) {
      const bool is_rounded = !is_fenced_ && node.op->scales == ScaleRule::kWeighted &&
                              weights.is_constant() && around_.dequantized[data] &&
                              around_.quantized_later[result];
      if (!is_rounded) return kWrittenInFloat;
      return Fault{Kind::kInexact, "ONNX Runtime rounds its float weights to int8"};
    }
    if (TypeOf(data).dtype == DataType::kInt16 || weights.type.quantization.four_bit)
      return kTooWide;
    if (!FusesCodes(graph_, node)) return kNoKernel;
    const bool is_real = TypeOf(result).dtype == DataType::kFloat32;
    const bool is_matmul = node.op_name == "MatMul";
    if (is_real && !is_matmul)
      return Fault{Kind::kFloat, "ONNX Runtime has no kernel with float results"};
    if (StaysSigned(data) || (StaysSigned(result) && !is_matmul)) return kSigned;
    if (const std::string_view reason = file_ ? file_->WhyUnfused(node) : ""; !reason.empty())
      return Fault{Kind::kFloat, reason};

    const Shape& shape = TypeOf(data).shape;
    const bool saturates =
        weights.is_constant()
            ? onnx::SaturatesPairs(node, weights, shape.rank() > 0 ? shape.back() : 0)
            : StaysSigned(node.inputs[kWeightsSlot]);
    if (!saturates) return std::nullopt;
    return Fault{Kind::kInexact, "its products can saturate on x86 without VNNI"};
  }

  const Graph& graph_;
  const FileNodes* file_;
  bool is_fenced_;
  std::vector<int> readers_;
  std::vector<int> producers_;
  onnx::Surroundings around_;
};

// The optimizer puts a QuantizeLinear after a move of dequantized values, and around the reshapes
// that it makes for a MatMul with a bias. From opset 21 on, that states its type, which is wrong
// once the optimizer has turned int8 into uint8.
void FindBrokenConversions(const FileNodes& file, const Graph& written, const Graph& simplified,
                           TargetReport& report) {
  constexpr Fault kBroken{Kind::kRefused,
                          "from opset 21 on, ONNX Runtime's optimizer fails on int8 here"};
  if (const Node* move = file.FindUnpairedMove())
    return AddFinding(written, *move, kBroken, report);
  for (const Node& node : simplified.nodes) {
    if (node.op_name != "MatMul" || !IsLayer(node) || !node.has_input(kBiasSlot)) continue;
    const Value& data = simplified.values[node.inputs[0]];
    if (data.type.dtype == DataType::kInt8 && data.type.shape.rank() > 2 && data.has_fixed_shape())
      return AddFinding(simplified, node, kBroken, report);
  }
}

}  // namespace

void Examine(const Module& file, TargetReport& report) {
  const Graph& written = file.as_written ? *file.as_written : file.graphs[0];
  const FileNodes nodes(written, file.graphs[0]);
  if (file.opset >= 21) FindBrokenConversions(nodes, written, file.graphs[0], report);
  const bool is_fenced = AnyNode(written, [](const Node& node) {
    return node.op == &ops::kCast && node.op_name == onnx::kFence;
  });
  ForEachGraph(file.graphs[0], [&](const Graph& graph) {
    const NodeExaminer examiner(graph, &graph == &file.graphs.front() ? &nodes : nullptr,
                                is_fenced);
    for (const Node& node : graph.nodes) {
      if (const std::optional<Fault> fault = examiner.Judge(node))
        AddFinding(graph, node, *fault, report);
    }
  });
}

}  // namespace octavo::quantize::ort
