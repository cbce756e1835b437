#include <utility>

#include "base/error.h"
#include "model/model_access.h"
#include "model/source_hash.h"
#include "octavo/calibration.h"
#include "octavo/convert.h"
#include "octavo/quantize.h"
#include "quantize/calibrate/recording.h"
#include "quantize/conversion.h"
#include "quantize/post_training.h"
#include "quantize/targets/shipping.h"
#include "quantize/targets/target.h"
#include "train/reconstruct/reconstruct.h"

namespace octavo {
namespace {

QuantizeResult Complete(const Model& model, PostTraining work, const QuantizeOptions& options) {
  std::vector<std::string>& warnings = work.warnings;
  const auto refine = [&](quantize::Draft& draft, const QuantizeOptions& own) {
    if (own.effort == Effort::kBest) train::Reconstruct(draft, own, warnings);
  };
  QuantizeResult result = FinishQuantizing(model, std::move(work), options, refine);
  result.model = FinishFor(options.target, result.model);
  return result;
}

}  // namespace

Calibration::Calibration(quantize::Recordings recordings)
    : recordings_(std::make_shared<const quantize::Recordings>(std::move(recordings))) {}

Calibration Calibration::Gather(const Model& model, SampleStream& samples, const RunOptions& run,
                                const Progress& progress) {
  Calibrated calibrated = Calibrate(model, samples, {.run = run, .progress = progress});
  quantize::Recordings recordings;
  if (calibrated.statistics.samples() > 0) {
    recordings.parts.push_back(quantize::Record(SourceHash(model), calibrated.graph,
                                                std::move(calibrated.statistics), run));
  }
  return Calibration(std::move(recordings));
}

Calibration Calibration::FromBytes(std::span<const std::byte> bytes) {
  return Calibration(quantize::ParseStatistics(bytes));
}

int64_t Calibration::samples() const { return recordings_->samples(); }

Calibration Calibration::Merge(const Calibration& other) const {
  quantize::Recordings merged = *recordings_;
  merged.Merge(*other.recordings_);
  return Calibration(std::move(merged));
}

std::vector<std::byte> Calibration::ToBytes() const { return quantize::Serialize(*recordings_); }

QuantizeResult Quantize(const Model& model, const Calibration& calibration,
                        const QuantizeOptions& options) {
  const QuantizeOptions ruled = quantize::WithTargetRules(options);
  return Complete(model, RecallDraft(model, *calibration.recordings_, ruled), ruled);
}

QuantizeResult Quantize(const Model& model, SampleStream& samples, const QuantizeOptions& options) {
  const QuantizeOptions ruled = quantize::WithTargetRules(options);
  return Complete(model, ToDraft(model, Calibrate(model, samples, ruled), ruled), ruled);
}

ConvertResult Convert(const Model& model, const ConvertOptions& options) {
  return ConvertMainGraph(model, options);
}

ConvertResult Convert(const Model& model, SampleStream& samples, const ConvertOptions& options) {
  return ConvertMainGraph(model, samples, options);
}

std::vector<std::string> Export(const Model& model, const std::filesystem::path& path) {
  return model.Save(path);
}

}  // namespace octavo
