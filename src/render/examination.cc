#include "render/examination.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "render/advice.h"

namespace octavo::report {
namespace {

// Noise of independent causes adds up.
std::vector<double> ShareOutHarm(const std::vector<LayerComparison>& layers) {
  std::vector<double> harm(layers.size());
  std::ranges::transform(layers, harm.begin(), &LayerComparison::output_noise);
  const double total = std::accumulate(harm.begin(), harm.end(), 0.0);
  for (double& share : harm) share = total > 0 ? share / total : 0;
  return harm;
}

// An ONNX file may keep its weights in others.
void IncludeExternalData(uint64_t weight_bytes, ModelFile& file) {
  if (weight_bytes > 2 * file.bytes) file.bytes += weight_bytes;
}

}  // namespace

double Findings::sqnr_db() const {
  double worst = INFINITY;
  for (const OutputComparison& output : comparison.outputs) {
    worst = std::min(worst, output.sqnr_db);
    for (const GroupComparison& group : output.groups) worst = std::min(worst, group.sqnr_db);
  }
  return worst;
}

std::string ShortName(const std::string& name) {
  constexpr size_t kLongName = 60;
  const size_t end = name.find(';');
  return name.size() < kLongName || end == std::string::npos ? name : name.substr(0, end) + ";...";
}

Findings Examine(ModelFile original, ModelFile quantized, const DataFile& data, Dataset& samples,
                 const CompareOptions& options) {
  Comparison comparison = Compare(original.model, quantized.model, samples, options);
  IncludeExternalData(comparison.float_weight_bytes, original);
  IncludeExternalData(comparison.quantized_weight_bytes, quantized);

  Findings findings{std::move(original), std::move(quantized), std::move(comparison)};
  findings.harm = ShareOutHarm(findings.comparison.layers);
  findings.ranking.resize(findings.harm.size());
  std::iota(findings.ranking.begin(), findings.ranking.end(), 0);
  std::ranges::sort(findings.ranking, {},
                    [&](size_t index) { return std::pair(-findings.harm[index], index); });
  findings.suggestions = Advise(findings, data);
  return findings;
}

}  // namespace octavo::report
