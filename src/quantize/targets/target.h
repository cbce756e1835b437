#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "graph/graph.h"
#include "graph/module.h"
#include "octavo/inspect.h"
#include "octavo/quantize.h"

namespace octavo::quantize {

// Whether the reference kernels of the .tflite format have the node in this type.
bool FormatHasKernel(const Graph& graph, const Node& node, DataType type);
bool FormatTakesInt4(const Node& node, DataType activations, bool per_channel);

// What a runtime has and runs fast. FormatFor gives the format that it needs.
struct TargetDescription {
  Target id = Target::kDefault;

  // Without these, no node computes in the type, even where that would be more faithful.
  bool allows_float = true;
  bool allows_int16 = true;
  bool allows_uint8 = true;
  bool needs_integer_io = false;
  bool needs_fixed_shapes = false;
  // Whether int8 weights that are neighbours along the depth must sum to within kLargestPair.
  bool bounds_weight_pairs = false;

  // Whether a float node would run, and run fast, in this integer type.
  bool (*has_kernel)(const Graph& graph, const Node& node, DataType type) = FormatHasKernel;
  bool (*takes_int4)(const Node& node, DataType activations, bool per_channel) = FormatTakesInt4;

  // These may be null. The first two keep the function, and the ids of inputs and outputs.
  // Puts a float graph from Prepare in the target's operators. Throws at one that has no such form.
  void (*prepare)(Graph& graph, uint64_t max_memory) = nullptr;
  // The same for the model that is about to be saved, which may be float.
  void (*finish)(Module& module, std::vector<std::string>& warnings) = nullptr;
  // Fills in the report for a module that was read from a file of the target's format.
  void (*examine)(const Module& file, TargetReport& report) = nullptr;
};

extern const TargetDescription kOnnxRuntimeTarget;
extern const TargetDescription kLiteRtTarget;
extern const TargetDescription kMicroTarget;

const TargetDescription& DescriptionOf(Target target);

// The options with what their target implies. Throws at those that it rules out.
QuantizeOptions WithTargetRules(QuantizeOptions options);

// Gives the open axes of the inputs the sizes that they have in `sample`. Without one, only a batch
// can be fixed, at 1.
void FixShapes(Graph& graph, std::span<const TensorView> sample, uint64_t max_memory);

// Prepare, and then what the target asks for. `sample` gives open sizes where they must be fixed.
Graph PrepareFor(const TargetDescription& target, Graph graph, std::span<const TensorView> sample,
                 uint64_t max_memory);

// Throws if PrepareFor has fixed the graph's sizes at others than this sample's.
void RequireSameSizes(const TargetDescription& target, const Graph& prepared,
                      std::span<const TensorView> sample);

}  // namespace octavo::quantize
