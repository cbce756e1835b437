// How the operators of rewritten graphs run in training.
#include "train/rewrite/gradients.h"

#include <algorithm>
#include <array>

#include "ops/ranges/fake_quant.h"
#include "ops/training/simulation.h"

namespace octavo::train {
namespace {

using gradients::Frame;
using gradients::Make;
using gradients::Operation;
using gradients::Rule;
using gradients::Site;

// Rounding counts as the identity, for the input and for the step alike.
class LearnedStepRule : public Operation {
 public:
  explicit LearnedStepRule(const Site& site)
      : Operation(site), grid_(site.node.get<LearnedGrid>()) {}

  void Forward(const Frame& frame) const override {
    ForEachStep(grid_, frame, [&](int64_t /*channel*/, float step, int64_t begin, int64_t count) {
      training().round_to_steps(With(step), frame.In(0) + begin, count, frame.Out() + begin);
    });
  }

  void Backward(const Frame& frame) const override {
    float* inputs = frame.InGradient(0);
    float* logarithms = frame.InGradient(1);
    ForEachStep(grid_, frame, [&](int64_t channel, float step, int64_t begin, int64_t count) {
      const float slope = training().round_to_steps_gradient(
          With(step), frame.In(0) + begin, frame.OutGradient() + begin, count,
          inputs == nullptr ? nullptr : inputs + begin);
      if (logarithms != nullptr) logarithms[channel] += slope * step;
    });
  }

 private:
  kernels::StepGrid With(float step) const {
    return {step, static_cast<float>(grid_.lowest), static_cast<float>(grid_.highest)};
  }

  LearnedGrid grid_;
};

// What the range clips passes its gradient to the limit that clipped it.
class FakeQuantRule : public Operation {
 public:
  using Operation::Operation;

  void Backward(const Frame& frame) const override {
    const NudgedGrid grid = ops::GridOf(node().get<ops::FakeQuantGrid>(), frame);
    const float* gradient = frame.OutGradient();
    const std::span<const float> reals = frame.Input(0).values<float>();
    for (size_t i = 0; i < reals.size(); ++i) {
      const size_t slot = grid.scale == 0           ? 0
                          : reals[i] < grid.lowest  ? 1
                          : reals[i] > grid.highest ? 2
                                                    : 0;
      if (float* sums = frame.InGradient(slot)) sums[slot == 0 ? i : 0] += gradient[i];
    }
  }
};

class RangeEndRule : public Operation {
 public:
  explicit RangeEndRule(const Site& site) : Operation(site) {
    opaque_operands = Operands(0);
    summary_size = 2;
  }

  void Summarize(const Frame& frame, std::span<float> summary) const override {
    const int64_t count = frame.Input(0).shape().count();
    if (count == 0) return;
    const Bounds<float> extremes = training().extremes(frame.In(0), count);
    summary[0] = extremes.lowest;
    summary[1] = extremes.highest;
  }

  void Forward(const Frame& frame) const override {
    const auto [lowest, highest] = std::ranges::minmax(frame.summaries());
    *frame.Out() = node().get<RangeEnd>().Of({lowest, highest});
  }
};

class MomentsRule : public Operation {
 public:
  explicit MomentsRule(const Site& site) : Operation(site) {
    summary_size = 2 * site.input_shape(0).back();
  }

  void Summarize(const Frame& frame, std::span<float> summary) const override {
    SummarizeMoments(frame.Input(0).values<float>(), summary);
  }

  void Forward(const Frame& frame) const override { CombineMoments(frame.summaries(), frame); }

  // The gradient of an element x is slope * x + offset, with both for its channel.
  void Backward(const Frame& frame) const override {
    const int64_t channels = frame.Input(0).shape().back();
    const int64_t rows = frame.Input(0).shape().count() / channels;
    const auto count = static_cast<float>(rows * frame.shards());
    const std::span<float> slopes = frame.Scratch<float>(channels);
    const std::span<float> offsets = frame.Scratch<float>(channels);
    for (int64_t channel = 0; channel < channels; ++channel) {
      const auto of = [&](size_t result) {
        return frame.OutGradient(result) == nullptr ? 0 : frame.OutGradient(result)[channel];
      };
      slopes[channel] = 2 * (of(1) / count + of(2) / std::max(count - 1, 1.0F));
      offsets[channel] = of(0) / count - slopes[channel] * frame.Out(0)[channel];
    }
    float* sums = frame.InGradient(0);
    training().add_products(
        {rows, channels, frame.In(0), channels, slopes.data(), 0, sums, channels});
    training().add_products({rows, channels, offsets.data(), 0, nullptr, 0, sums, channels});
  }
};

class StepSwitchRule : public Operation {
 public:
  using Operation::Operation;

  void Backward(const Frame& frame) const override {
    if (float* sums = frame.InGradient(node().get<FromStep>().Choose(frame))) {
      training().add_multiple(1, frame.OutGradient(), frame.Output().shape().count(), sums);
    }
  }
};

// Variables are not trained.
template <uint32_t kChanged>
std::unique_ptr<Operation> MakeVariableRule(const Site& site) {
  auto operation = std::make_unique<Operation>(site);
  operation->opaque_operands = Operands(0, 1, 2, 3);
  operation->changed_operands = kChanged;
  return operation;
}

constexpr auto kRewriteRules = std::to_array<Rule>({
    {&kLearnedStepQuant, Make<LearnedStepRule>},
    {&ops::kFakeQuantWithMinMaxVars, Make<FakeQuantRule>},
    {&kRangeEnd, Make<RangeEndRule>},
    {&kMoments, Make<MomentsRule>},
    {&kStepSwitch, Make<StepSwitchRule>},
    {&kCountStep, MakeVariableRule<Operands(0)>},
    {&kReadVariable, MakeVariableRule<0>},
    {&kUpdateVariable, MakeVariableRule<Operands(0, 1)>},
});

}  // namespace

std::span<const gradients::Rule> RewriteRules() { return kRewriteRules; }

}  // namespace octavo::train
