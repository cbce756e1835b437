#include <utility>

#include "base/error.h"
#include "model/model_access.h"
#include "model/source_hash.h"
#include "quantize/calibrate/calibrator.h"
#include "quantize/post_training.h"
#include "quantize/streams.h"

namespace octavo {
namespace {

class KeptSamples : public SampleStream {
 public:
  explicit KeptSamples(const quantize::Statistics& statistics)
      : kept_(statistics.kept), next_(kept_.begin()) {}

  std::optional<std::vector<Tensor>> Next() override {
    if (next_ == kept_.end()) return std::nullopt;
    return next_++->second;
  }
  std::optional<int64_t> size() const override { return std::ssize(kept_); }

 private:
  const std::map<uint64_t, quantize::Sample>& kept_;
  std::map<uint64_t, quantize::Sample>::const_iterator next_;
};

// Replaces the extremes of the kept samples by those of all samples. Returns false if a recording
// is of another model, which then counts only with its kept samples.
bool RecallExtremes(const quantize::Recordings& recordings, uint64_t model, const RunOptions& run,
                    Calibrated& calibrated) {
  bool same_model = true;
  quantize::Statistics all;
  for (const quantize::Recording& part : recordings.parts) {
    quantize::Statistics seen;
    if (recordings.parts.size() == 1) {
      seen.cohorts = calibrated.statistics.cohorts;
    } else {
      std::vector<quantize::Sample> kept;
      for (const auto& [hash, sample] : part.statistics.kept) kept.push_back(sample);
      seen = quantize::StatisticsOn(calibrated.graph, kept, run);
    }
    const auto recalled = quantize::Recall(part, model, calibrated.graph, seen, run);
    same_model = same_model && recalled;
    all.Include({.cohorts = recalled.value_or(seen.cohorts)});
  }
  calibrated.statistics.cohorts = std::move(all.cohorts);
  return same_model;
}

}  // namespace

Calibrated RecallCalibration(const Model& model, const quantize::Recordings& recordings,
                             const quantize::Recipe& recipe) {
  quantize::Statistics joined;
  for (const quantize::Recording& part : recordings.parts) {
    joined.Include({.kept = part.statistics.kept, .cutoff = part.statistics.cutoff});
  }
  // Running the kept samples checks them against the model, and prepares its graph.
  KeptSamples kept(joined);
  Calibrated calibrated =
      Calibrate(quantize::WithVariablesExposed(model), kept, recipe, SampleOrder::kAny);
  joined = {};
  const bool same_model = InContext(ModelAccess::Unwrap(model).source, [&] {
    return RecallExtremes(recordings, SourceHash(model), recipe.run, calibrated);
  });
  if (!same_model) {
    calibrated.warnings.emplace_back(
        "the calibration statistics are for another model, so only the samples kept in them were "
        "used");
  }
  return calibrated;
}

}  // namespace octavo
