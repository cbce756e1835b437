#include "quantize/measure/harm.h"

#include <cmath>
#include <map>
#include <random>

#include "gradients/pass_back.h"

namespace octavo::quantize {

double HarmOf(std::span<const float> gradient, std::span<const float> errors, int64_t channels) {
  std::vector<double> sums(channels);
  for (size_t start = 0; start < errors.size(); start += channels) {
    for (int64_t c = 0; c < channels; ++c) {
      if (std::isfinite(errors[start + c]))
        sums[c] += double{gradient[start + c]} * errors[start + c];
    }
  }
  double harm = 0;
  for (const double sum : sums) harm += sum * sum;
  return harm;
}

void VisitGradients(const Graph& graph, FunctionRef<TensorView(ValueId)> tensor,
                    std::span<const Tolerance> tolerances, uint64_t seed, std::string_view kernels,
                    FunctionRef<void(ValueId, std::span<const float> gradient)> visit) {
  std::multimap<size_t, const Tolerance*> by_output;
  for (const Tolerance& tolerance : tolerances)
    by_output.emplace(tolerance.part.output, &tolerance);
  std::mt19937_64 random(seed);
  const auto add_signs = [&](size_t output, std::span<float> gradient) {
    const Shape shape = tensor(graph.outputs[output]).shape;
    std::vector<float> sizes = {0};
    size_t stretch = gradient.size();
    for (auto [entry, end] = by_output.equal_range(output); entry != end; ++entry) {
      const auto& [part, noise] = *entry->second;
      const auto size = static_cast<float>(1 / std::sqrt(noise));
      if (part.channels.empty() || part.axis >= shape.rank() ||
          part.channels.back() >= shape[part.axis]) {
        sizes = {size};
        continue;
      }
      sizes.resize(shape[part.axis]);
      stretch = Shape(std::span(shape.begin() + part.axis + 1, shape.end())).count();
      for (const int64_t channel : part.channels) sizes[channel] = size;
    }
    for (size_t index = 0; index < gradient.size(); ++index) {
      const float size = sizes[index / stretch % sizes.size()];
      gradient[index] += random() % 2 == 0 ? size : -size;
    }
  };
  gradients::PassBack(graph, {tensor, add_signs, visit}, kernels);
}

}  // namespace octavo::quantize
