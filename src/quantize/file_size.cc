#include "quantize/file_size.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "base/error.h"
#include "formats/saving.h"
#include "graph/bodies.h"
#include "numerics/float16.h"
#include "passes/fuse.h"

namespace octavo::quantize {
namespace {

uint64_t ConstantBytes(const Graph& outer, FunctionRef<bool(const Value&)> counts) {
  uint64_t bytes = 0;
  ForEachGraph(outer, [&](const Graph& graph) {
    const std::vector<int> readers = CountReaders(graph);
    for (size_t id = 0; id < readers.size(); ++id) {
      const Value& value = graph.values[id];
      if (readers[id] > 0 && value.data && counts(value)) bytes += value.data->size();
    }
  });
  return bytes;
}

}  // namespace

void RoundToHalves(Graph& graph) {
  for (const Node& node : graph.nodes) {
    if (!HasFloatWeights(graph, node)) continue;
    Value& weights = graph.values[node.inputs[kWeightsSlot]];
    const std::span<const float> exact = weights.values<float>();
    // Beyond these, the largest weights would lose digits or overflow.
    const auto is_above = [&](float size) {
      return std::ranges::any_of(exact, [&](float weight) { return std::abs(weight) > size; });
    };
    if (!is_above(0x1p-8F) || is_above(0x1p15F)) continue;
    std::vector<float> rounded(exact.size());
    std::ranges::transform(exact, rounded.begin(),
                           [](float weight) { return Float16ToFloat(FloatToFloat16(weight)); });
    weights.data = SharedBytes(std::move(rounded));
  }
}

std::optional<std::string> DescribeGrowth(const Module& source, const Module& result,
                                          FileFormat format) {
  constexpr uint64_t kTrifle = 4 << 10;
  constexpr uint64_t kLargeSource = 16 << 20;
  const uint64_t constants = ConstantBytes(result.graphs[0], [](const Value&) { return true; });
  const bool is_clear = source.source_bytes > std::max(kLargeSource, 2 * constants);
  if (source.source_bytes == 0 || is_clear) return std::nullopt;
  uint64_t bytes = 0;
  try {
    std::vector<std::string> changes;
    bytes = WriteModel(result, format, changes).size();
  } catch (const Error&) {
    return std::nullopt;  // Saving says why, unless it is in the other format.
  }
  if (bytes <= source.source_bytes + kTrifle) return std::nullopt;
  const uint64_t floats = ConstantBytes(
      result.graphs[0], [](const Value& value) { return value.type.dtype == DataType::kFloat32; });
  return Format("the result is larger than its source, {}",
                2 * constants < bytes    ? "whose weights are too few to pay for the scales"
                : 2 * floats > constants ? "since most of its weights stay in float"
                                         : "which stores its weights compactly already");
}

}  // namespace octavo::quantize
