#include "train/rewrite/simulation.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <random>

#include "ops/elementwise/arithmetic.h"
#include "ops/elementwise/curve.h"
#include "ops/layers/convolution.h"
#include "ops/layers/pool.h"
#include "ops/movement/concatenation.h"
#include "ops/ranges/fake_quant.h"
#include "ops/reduction/normalization.h"
#include "quantize/calibrate/calibrator.h"
#include "quantize/calibrate/prepare.h"
#include "runtime/runner.h"
#include "support/graph_builder.h"
#include "train/engine.h"

namespace octavo::train {
namespace {

using octavo::testing::GraphBuilder;
using Floats = std::vector<float>;

void ExpectClose(std::span<const float> got, const Floats& wanted, float tolerance = 1e-5F) {
  EXPECT_THAT(Floats(got.begin(), got.end()),
              ::testing::Pointwise(::testing::FloatNear(tolerance), wanted));
}

// Checks one node's result, and its operands' gradients when the result's is 1, 2, 3 and so on.
void ExpectStraightThrough(const OpDef& op, std::any attributes,
                           const std::vector<Floats>& operands, const Floats& result,
                           const std::vector<Floats>& gradients) {
  GraphBuilder builder;
  std::vector<ValueId> ids;
  for (const Floats& values : operands) {
    ids.push_back(builder.Constant(ids.empty() ? Shape{3, 2} : Shape{std::ssize(values)}, values));
  }
  builder.Output(builder.Add(op, std::move(attributes), ids, DataType::kFloat32));
  ExpectClose(builder.Run()[0].values<float>(), result);
  Engine engine(builder.graph, ids, {}, {});
  engine.Step(std::vector<Shard>(1), [&](const Outcome& outcome) {
    ExpectClose(outcome.outputs[0].values<float>(), result);
    for (int index = 0; index < 6; ++index)
      outcome.gradients[0][index] += static_cast<float>(index + 1);
    return 0.0;
  });
  for (size_t slot = 0; slot < ids.size(); ++slot)
    ExpectClose(engine.gradient(ids[slot]), gradients[slot]);
}

// The gradient of a step's logarithm sums the rounding errors, and the results that were clipped.
TEST(StraightThrough, LearnedSteps) {
  const Floats reals = {0.3, 0.6, -4, 1.2, 9, -9};
  ExpectStraightThrough(kLearnedStepQuant, LearnedGrid{-2, 3, 1}, {reals, {0, std::log(0.5F)}},
                        {0, 0.5, -2, 1, 3, -1},
                        {{1, 2, 0, 4, 0, 0}, {-0.3 - 6 + 15, -0.2 - 0.8 - 6}});
  ExpectStraightThrough(kLearnedStepQuant, LearnedGrid{-2, 3, 0}, {reals, {0, std::log(2.0F), 0}},
                        {0, 1, -4, 2, 3, -2}, {{1, 2, 3, 4, 0, 0}, {-0.3 + 0.8, 3.2, 15 - 12}});
}

TEST(StraightThrough, TrackedRanges) {
  ExpectStraightThrough(ops::kFakeQuantWithMinMaxVars, ops::FakeQuantGrid{2},
                        {{0.3, 0.6, -1.1, 2, 2.1, 9}, {-1}, {2}}, {0, 1, -1, 2, 2, 2},
                        {{1, 2, 0, 4, 0, 0}, {3}, {11}});
}

// A normalized layer and operators beyond the patterns: a fixed scale, a constant, a join, a pool.
class Simulated : public ::testing::TestWithParam<QuantizeOptions> {
 protected:
  Simulated() {
    const auto add = [&](const OpDef& op, std::any attributes, std::vector<ValueId> inputs) {
      const ValueId id =
          builder.Add(op, std::move(attributes), std::move(inputs), DataType::kFloat32);
      builder.graph.nodes.back().file_index = id;
      return id;
    };
    const auto drawn = [&](const Shape& shape, float lowest = -1) {
      return builder.Constant(Draw(shape, lowest));
    };
    const ops::Convolution same{{.padding = ops::Padding::kSame}};
    ValueId x = add(ops::kConv2D, same, {builder.Input(Draw({1, 6, 6, 2})), drawn({4, 3, 3, 2})});
    x = add(ops::kBatchNorm, ops::Normalization{},
            {x, drawn({4}), drawn({4}), drawn({4}), drawn({4}, 0.5)});
    ValueId y = add(ops::kDepthwiseConv2D, same, {x, drawn({1, 3, 3, 4}), drawn({4})});
    y = add(ops::kMul, ops::Arithmetic{}, {add(ops::kLogistic, NoAttributes{}, {y}), drawn({4})});
    y = add(ops::kConcatenation, ops::AlongAxis{3}, {x, y});
    y = add(ops::kAveragePool2D, ops::Pool{{}, {3, 3}}, {y});
    builder.Output(add(ops::kConv2D, same, {y, drawn({2, 1, 1, 8})}));

    draft.graph = quantize::Prepare(builder.graph, builder.inputs(), RunOptions().max_memory);
    draft.plan = quantize::MakePlan(draft.graph, quantize::Recipe(GetParam()).ForTraining());
    quantize::Calibrator calibrator(draft.graph, quantize::ObservedValues(draft.graph, draft.plan),
                                    {});
    calibrator.Add(builder.inputs());
    draft.ranges = draft.extremes = calibrator.Finish();
    draft.layers.resize(draft.graph.nodes.size());
    draft.samples = {{Tensor(builder.inputs()[0])}};
  }

  Tensor Draw(const Shape& shape, float lowest = -1) {
    Tensor tensor(DataType::kFloat32, shape);
    for (float& value : tensor.values<float>())
      value = std::uniform_real_distribution<float>(lowest, 1)(random);
    return tensor;
  }

  double Distance(const Graph& a, const Graph& b) const {
    const Tensor first(Runner(a, {}).Run(builder.inputs())[0]);
    const Tensor second(Runner(b, {}).Run(builder.inputs())[0]);
    double sum = 0;
    for (int64_t i = 0; i < first.shape().count(); ++i) {
      sum += std::abs(first.values<float>()[i] - second.values<float>()[i]);
    }
    return sum;
  }

  std::mt19937 random{1};
  GraphBuilder builder;
  quantize::Draft draft;
};

// Fixed-point arithmetic rounds a few values the other way.
TEST_P(Simulated, RoundsAsTheWrittenFileDoes) {
  const Graph integer = quantize::IntegerGraph(draft);
  EXPECT_LT(Distance(Simulation(draft).graph(), integer), Distance(draft.graph, integer) / 3);
}

TEST_P(Simulated, RoundsNothingBeforeTheDelay) {
  EXPECT_LT(Distance(Simulation(draft, {.quant_delay = 2}).graph(), draft.graph), 1e-4);
}

TEST_P(Simulated, WritesWhatItLearned) {
  const std::vector<RestoredNorm> norms = RestoreNorms(draft, builder.graph, {});
  ASSERT_EQ(norms.size(), 1);
  // The norm's statistics are those of the one sample, so using the batch's changes nothing.
  EXPECT_LT(Distance(Simulation(draft, {2, norms}).graph(), draft.graph), 1e-3);

  const Simulation simulation(draft, {.norms = norms, .freeze_bn_delay = 1});
  Graph trained = simulation.graph();
  const auto change = [&](ValueId id) {
    if (id == kAbsent) return;
    const std::span<const float> before = trained.values[id].values<float>();
    Floats values(before.begin(), before.end());
    for (float& value : values) value += Draw({}).values<float>()[0] / 8;
    trained.values[id].data = SharedBytes(std::move(values));
  };
  for (const SimulatedLayer& layer : simulation.layers()) {
    for (const ValueId id : {layer.weights, layer.log_steps, layer.bias, layer.gamma}) change(id);
  }
  for (const SimulatedRange& range : simulation.ranges()) change(range.log_step);
  const Graph written = quantize::IntegerGraph(simulation.Learned(trained));
  EXPECT_LT(Distance(trained, written), Distance(trained, draft.graph) / 20);
}

INSTANTIATE_TEST_SUITE_P(Formats, Simulated,
                         ::testing::Values(QuantizeOptions{}, QuantizeOptions{WeightType::kInt4},
                                           QuantizeOptions{.activations = ActivationType::kUint8},
                                           QuantizeOptions{.per_tensor = true}));

}  // namespace
}  // namespace octavo::train
