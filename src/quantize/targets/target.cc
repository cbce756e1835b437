#include "quantize/targets/target.h"

#include <utility>

#include "base/error.h"
#include "base/spelling.h"
#include "formats/saving.h"
#include "formats/tflite/integer_rules.h"
#include "formats/tflite/writer.h"
#include "ops/training/onto_grid.h"
#include "passes/prune.h"
#include "passes/specialize.h"
#include "quantize/calibrate/prepare.h"

namespace octavo::quantize {
namespace {

constexpr TargetDescription kDefaultTarget{.bounds_weight_pairs = true};

void RequireAllowedTypes(const TargetDescription& target, const QuantizeOptions& options) {
  const auto refuse = [&](const char* type, const char* option) {
    Fail("the {} target has no {} layers: change {} or {}", ToString(target.id), type,
         OptionName(option), OptionName("target"));
  };
  if (options.activations == ActivationType::kUint8 && !target.allows_uint8)
    refuse("uint8", "activations");
  if (options.activations == ActivationType::kInt16 && !target.allows_int16)
    refuse("int16", "activations");
  for (const LayerPrecision& rule : options.precisions) {
    if (rule.precision == Precision::kInt16 && !target.allows_int16) refuse("int16", "precision");
    if (rule.precision == Precision::kFloat && !target.allows_float) refuse("float", "precision");
  }
}

}  // namespace

bool FormatHasKernel(const Graph& /*graph*/, const Node& node, DataType type) {
  return tflite::LiteRtHasKernel(ops::WrittenOperator(node), type);
}

bool FormatTakesInt4(const Node& node, DataType activations, bool /*per_channel*/) {
  return tflite::LiteRtTakesInt4Weights(*node.op, activations);
}

const TargetDescription& DescriptionOf(Target target) {
  for (const TargetDescription* known : {&kOnnxRuntimeTarget, &kLiteRtTarget, &kMicroTarget}) {
    if (known->id == target) return *known;
  }
  return kDefaultTarget;
}

QuantizeOptions WithTargetRules(QuantizeOptions options) {
  const TargetDescription& target = DescriptionOf(options.target);
  if (options.format) {
    RequireFormat(options.target, *options.format);
  } else {
    options.format = FormatFor(options.target);
  }
  RequireAllowedTypes(target, options);
  if (target.needs_integer_io) options.io = IoType::kInteger;
  return options;
}

void FixShapes(Graph& graph, std::span<const TensorView> sample, uint64_t max_memory) {
  for (size_t index = 0; index < graph.inputs.size(); ++index) {
    Value& input = graph.values[graph.inputs[index]];
    if (input.has_fixed_shape()) continue;
    Shape& shape = input.type.shape;
    if (!sample.empty()) {
      shape = sample[index].shape;
      input.open_rank = false;
    } else if (shape.rank() > 1 && input.is_open(0)) {
      shape[0] = 1;
    }
    if (!input.has_fixed_shape()) {
      Fail("input {} has open sizes, and the target needs fixed ones: give a sample with {}",
           Quoted(input.name), OptionName("data"));
    }
    input.axis_names.clear();
  }
  PruneNodes(graph);
  CheckAndFold(graph, max_memory);
}

Graph PrepareFor(const TargetDescription& target, Graph graph, std::span<const TensorView> sample,
                 uint64_t max_memory) {
  if (target.needs_fixed_shapes) FixShapes(graph, sample, max_memory);
  graph = Prepare(std::move(graph), sample, max_memory);
  if (target.prepare != nullptr) target.prepare(graph, max_memory);
  return graph;
}

void RequireSameSizes(const TargetDescription& target, const Graph& prepared,
                      std::span<const TensorView> sample) {
  if (!target.needs_fixed_shapes) return;
  for (size_t index = 0; index < sample.size(); ++index) {
    const Value& input = prepared.values[prepared.inputs[index]];
    if (!input.has_fixed_shape() || input.type.shape == sample[index].shape) continue;
    Fail(
        "the {} target needs fixed shapes, but input {} is {} in one sample and {} in another. "
        "Give samples of the one size that the model will run at",
        ToString(target.id), Quoted(input.name), ToString(input.type.shape),
        ToString(sample[index].shape));
  }
}

}  // namespace octavo::quantize
