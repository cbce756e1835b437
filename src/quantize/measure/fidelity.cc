#include "quantize/measure/fidelity.h"

#include <algorithm>
#include <cmath>
#include <iterator>
#include <utility>

#include "data/scores.h"
#include "data/values.h"

namespace octavo::quantize {

Fidelity::Fidelity(std::vector<TensorInfo> outputs)
    : outputs_(std::move(outputs)),
      any_reals_(std::ranges::any_of(outputs_, HoldsReals)),
      energies_(outputs_.size()) {}

void Fidelity::Add(std::span<const TensorView> expected,
                   std::span<const std::vector<float>> actual) {
  for (size_t index = 0; index < outputs_.size(); ++index) {
    const std::vector<float> wanted = data::RealValues(expected[index], outputs_[index]);
    energies_[index].Add(expected[index].shape, wanted, actual[index]);
    const auto scores = data::FindScores(expected[index], outputs_[index]);
    if (outputs_.size() > 1 || !scores || scores->classes < 2) continue;
    for (size_t start = 0; start < wanted.size(); start += scores->classes, ++rows_) {
      const auto best = [&](std::span<const float> rows) {
        return data::TopClasses(rows.subspan(start, scores->classes), 1);
      };
      if (wanted.size() == actual[index].size() && best(wanted) == best(actual[index])) ++agreed_;
    }
  }
}

bool Fidelity::Matters(size_t output) const { return HoldsReals(outputs_[output]) || !any_reals_; }

double Fidelity::sqnr_db() const {
  double worst = INFINITY;
  for (size_t index = 0; index < outputs_.size(); ++index) {
    if (Matters(index)) worst = std::min(worst, sqnr_db(index));
  }
  return worst;
}

std::vector<OutputPart> Fidelity::parts() const {
  std::vector<OutputPart> parts;
  for (size_t index = 0; index < outputs_.size(); ++index) {
    if (Matters(index)) std::ranges::move(energies_[index].Parts(index), std::back_inserter(parts));
  }
  return parts;
}

OutputPart Fidelity::worst() const {
  const std::vector<OutputPart> all = parts();
  if (all.empty()) return {};
  return std::ranges::min(all, {}, [](const OutputPart& part) { return part.energy.sqnr_db(); });
}

std::optional<double> Fidelity::agreement() const {
  if (rows_ == 0) return std::nullopt;
  return static_cast<double>(agreed_) / rows_;
}

}  // namespace octavo::quantize
