#include "summary/comparison.h"

#include <cmath>
#include <utility>

#include "api/stopwatch.h"
#include "api/views.h"
#include "base/error.h"
#include "data/scores.h"
#include "data/values.h"
#include "octavo/bench.h"

namespace octavo::summary {
namespace {

constexpr double kComparingSeconds = 1;
constexpr double kTimingSeconds = 0.04;

struct Energy {
  double signal = 0;
  double noise = 0;

  void Add(const std::vector<float>& expected, const std::vector<float>& actual) {
    for (size_t index = 0; index < expected.size(); ++index) {
      const double value = expected[index];
      signal += value * value;
      noise += (value - actual[index]) * (value - actual[index]);
    }
  }

  double sqnr_db() const { return noise == 0 ? INFINITY : 10 * std::log10(signal / noise); }
};

struct Agreement {
  int64_t rows = 0;
  int64_t agreed = 0;

  void Add(std::span<const float> expected, std::span<const float> actual, int64_t classes) {
    for (size_t start = 0; start < expected.size(); start += classes, ++rows) {
      if (data::TopClasses(expected.subspan(start, classes), 1) ==
          data::TopClasses(actual.subspan(start, classes), 1)) {
        ++agreed;
      }
    }
  }
};

std::vector<Tensor> ConvertInputs(const std::vector<Tensor>& batch, const Session& session) {
  std::vector<Tensor> converted;
  for (const TensorInfo& input : session.inputs()) {
    converted.push_back(data::ConvertValues(batch[converted.size()].view(), input, {}));
  }
  return converted;
}

double TimeOneRun(const Model& model, std::vector<Tensor> inputs, const RunOptions& run) {
  return Bench(model, {.seconds = kTimingSeconds, .inputs = std::move(inputs), .run = run})
      .median_seconds;
}

}  // namespace

Comparison Compare(const Model& original, const Model& quantized, Dataset& samples,
                   const RunOptions& run, const Progress& progress) {
  Session before(original, run);
  Session after(quantized, run);
  std::vector<Energy> energies(before.outputs().size());
  Agreement agreement;
  std::vector<Tensor> batch;

  const Stopwatch stopwatch;
  for (int64_t done = 1; stopwatch.seconds() < kComparingSeconds; ++done) {
    std::optional<std::vector<Tensor>> next = samples.Next();
    if (!next) break;
    batch = std::move(*next);
    const std::vector<Tensor> converted = ConvertInputs(batch, after);
    before.ResetState();
    after.ResetState();
    const std::span<const TensorView> expected = before.Run(ViewsOf(batch));
    const std::span<const TensorView> actual = after.Run(ViewsOf(converted));

    for (size_t index = 0; index < expected.size(); ++index) {
      const TensorInfo& output = before.outputs()[index];
      if (actual[index].shape != expected[index].shape) {
        Fail("output {} changed its shape when it was quantized", Quoted(output.name));
      }
      const std::vector<float> wanted = data::RealValues(expected[index], output);
      const std::vector<float> got = data::RealValues(actual[index], after.outputs()[index]);
      energies[index].Add(wanted, got);
      const auto layout = data::FindScores(expected[index], output);
      if (expected.size() == 1 && layout && layout->classes > 1) {
        agreement.Add(wanted, got, layout->classes);
      }
    }
    if (progress) progress("comparing", done, samples.size().value_or(0));
  }

  Comparison result{.samples = samples.samples_read(),
                    .float_seconds = TimeOneRun(original, batch, run),
                    .quantized_seconds = TimeOneRun(quantized, ConvertInputs(batch, after), run)};
  if (agreement.rows > 0) result.agreement = static_cast<double>(agreement.agreed) / agreement.rows;
  for (size_t index = 0; index < energies.size(); ++index) {
    result.outputs.push_back({before.outputs()[index].name, energies[index].sqnr_db()});
  }
  return result;
}

}  // namespace octavo::summary
