#include "octavo/quantize.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <limits>
#include <random>

#include "model/model_access.h"
#include "octavo/error.h"
#include "ops/elementwise/arithmetic.h"
#include "ops/elementwise/curve.h"
#include "ops/elementwise/rectifier.h"
#include "ops/layers/fully_connected.h"
#include "ops/layers/pool.h"
#include "ops/movement/concatenation.h"
#include "ops/movement/gather.h"
#include "ops/movement/reshape.h"
#include "ops/reduction/softmax.h"
#include "quantize/calibrate/range.h"
#include "support/graph_builder.h"

namespace octavo {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

constexpr DataType kFloat = DataType::kFloat32;

class Samples : public SampleStream {
 public:
  explicit Samples(std::vector<Tensor> tensors) : tensors_(std::move(tensors)) {}

  std::optional<std::vector<Tensor>> Next() override {
    if (next_ == tensors_.size()) return std::nullopt;
    return std::vector{tensors_[next_++]};
  }

 private:
  std::vector<Tensor> tensors_;
  size_t next_ = 0;
};

// Each test builds a float model on the input `x`, and quantizes it on `samples`.
class QuantizeTest : public ::testing::Test, public testing::GraphBuilder {
 public:
  static constexpr int64_t kWidth = 8;

  QuantizeTest() { UseInput(kWidth, -1, 1); }

  void UseInput(int64_t width, float lowest, float highest) {
    graph = {};
    samples.clear();
    for (int i = 0; i < 24; ++i) samples.push_back(Random({1, width}, lowest, highest));
    x = Input(samples[0]);
  }

  Tensor Random(const Shape& shape, float lowest = -1, float highest = 1) {
    Tensor tensor(kFloat, shape);
    for (float& value : tensor.values<float>()) {
      value = std::uniform_real_distribution(lowest, highest)(random);
    }
    return tensor;
  }

  ValueId Dense(ValueId input, ValueId weights, ValueId bias = kAbsent) {
    return Add(ops::kFullyConnected, ops::FullyConnected{}, {input, weights, bias}, kFloat);
  }
  ValueId Dense(ValueId input) { return Dense(input, Constant(Random({kWidth, kWidth}))); }
  ValueId Relu(ValueId input) { return Add(ops::kRelu, NoAttributes{}, {input}, kFloat); }
  ValueId Binary(const OpDef& op, ValueId a, ValueId b) {
    return Add(op, ops::Arithmetic{}, {a, b}, kFloat);
  }
  ValueId Join(ValueId a, ValueId b) {
    return Add(ops::kConcatenation, ops::AlongAxis{0}, {a, b}, kFloat);
  }
  ValueId Flatten(ValueId input) {
    return Add(ops::kReshape, ops::Reshape{}, {input, Constant<int32_t>({2}, {-1, kWidth})},
               kFloat);
  }
  // Weights that are computed have no integer form.
  ValueId FloatOnly(ValueId input) { return Dense(Constant(Random({kWidth, kWidth})), input); }

  Model Float() const { return ModelAccess::Wrap({.source = "test", .graphs = {graph}}); }

  QuantizeResult Quantized(const QuantizeOptions& options = {}) const {
    Samples stream(samples);
    return Quantize(Float(), stream, options);
  }

  // The quantized graph's operators, each with the type of its result.
  std::vector<std::string> Layers(const QuantizeOptions& options = {}) const {
    const Graph result = ModelAccess::Unwrap(Quantized(options).model).graphs[0];
    std::vector<std::string> layers;
    for (const Node& node : result.nodes) {
      const DataType type = result.values[node.outputs[0]].type.dtype;
      layers.push_back(node.op_name + " " + std::string(ToString(type)));
    }
    return layers;
  }

  // In dB, of the first output of the written file.
  double Sqnr(const QuantizeOptions& options = {}) const {
    Session exact(Float());
    Session rounded(Model::FromBytes(Quantized(options).model.ToBytes()));
    double signal = 0;
    double noise = 0;
    for (const Tensor& sample : samples) {
      const std::vector inputs = {sample.view()};
      const auto expected = exact.Run(inputs)[0].values<float>();
      const auto actual = rounded.Run(inputs)[0].values<float>();
      for (size_t i = 0; i < expected.size(); ++i) {
        signal += std::pow(expected[i], 2);
        noise += std::pow(expected[i] - actual[i], 2);
      }
    }
    return 10 * std::log10(signal / noise);
  }

  void ExpectClose(double decibels) const {
    for (const auto type :
         {ActivationType::kInt8, ActivationType::kUint8, ActivationType::kInt16}) {
      EXPECT_GT(Sqnr({.activations = type}), decibels) << "type " << static_cast<int>(type);
    }
  }

  void ExpectRefusal(const std::string& cause, const QuantizeOptions& options = {}) const {
    EXPECT_THAT([&] { Quantized(options); }, ThrowsMessage<Error>(HasSubstr(cause)));
  }

  std::mt19937 random{1};
  std::vector<Tensor> samples;
  ValueId x = kAbsent;
};

TEST(FiniteRange, SeesEveryPosition) {
  for (size_t size = 1; size < 40; ++size) {
    for (size_t at = 0; at < size; ++at) {
      std::vector<float> values(size, 1);
      values[at] = -3;
      EXPECT_EQ(quantize::FiniteRange(values)->lowest, -3);
      values[at] = 5;
      EXPECT_EQ(quantize::FiniteRange(values)->highest, 5);
      for (const float bad : {NAN, INFINITY, -INFINITY}) {
        values[at] = bad;
        EXPECT_FALSE(quantize::FiniteRange(values));
      }
    }
  }
}

TEST_F(QuantizeTest, FusesBiasAndClamp) {
  Output(Relu(Binary(ops::kSub, Dense(x), Constant(Random({kWidth})))));
  EXPECT_THAT(Layers(), ElementsAre("QUANTIZE int8", "FULLY_CONNECTED int8", "DEQUANTIZE float32"));
  ExpectClose(36);
}

TEST_F(QuantizeTest, DoesNotFuseIntoAnOutput) {
  const ValueId features = Dense(x);
  Output(features);
  Output(Relu(features));
  EXPECT_THAT(Layers(), ::testing::Contains("RELU float32"));
  ExpectClose(36);
}

TEST_F(QuantizeTest, SubtractsFromAConstant) {
  Output(Binary(ops::kSub, Constant(Random({kWidth})), Dense(x)));
  ExpectClose(36);
}

TEST_F(QuantizeTest, OnlyAGlobalPoolGetsItsOwnScale) {
  UseInput(256, -1, 1);
  const ValueId image = Add(ops::kReshape, ops::Reshape{{1, 8, 8, 4}}, {x}, kFloat);
  Output(Add(ops::kAveragePool2D, ops::Pool{.filter = {8, 8}}, {image}, kFloat));
  ExpectClose(38);
  Output(Add(ops::kAveragePool2D, ops::Pool{.filter = {8, 7}}, {image}, kFloat));
  EXPECT_THAT(Layers({.io = IoType::kInteger}),
              ElementsAre("RESHAPE int8", "MEAN int8", "AVERAGE_POOL_2D int8"));
}

TEST_F(QuantizeTest, RequantizesDynamicRangeWeights) {
  Output(Dense(x, Constant<int8_t>({1, kWidth}, {127, -5, 3, 90, -64, 1, 0, 17},
                                   Quantization::PerTensor(0.01F, 0))));
  EXPECT_THAT(Layers(), ElementsAre("QUANTIZE int8", "FULLY_CONNECTED int8", "DEQUANTIZE float32"));
  ExpectClose(36);
}

TEST_F(QuantizeTest, QuantizedIoLeavesNoConversions) {
  Output(Flatten(Dense(x)));
  EXPECT_THAT(Layers({.activations = ActivationType::kUint8, .io = IoType::kInteger}),
              ElementsAre("FULLY_CONNECTED uint8", "RESHAPE uint8"));
}

TEST_F(QuantizeTest, LeavesMovementBetweenFloatLayersInFloat) {
  Output(FloatOnly(Flatten(FloatOnly(Dense(x)))));
  EXPECT_THAT(Layers(),
              ElementsAre("QUANTIZE int8", "FULLY_CONNECTED int8", "DEQUANTIZE float32",
                          "FULLY_CONNECTED float32", "RESHAPE float32", "FULLY_CONNECTED float32"));
  EXPECT_EQ(Quantized().float_layers.size(), 2);
}

TEST_F(QuantizeTest, DoesNotRoundAnInputJustToTakeItsLogarithm) {
  UseInput(kWidth, 1e-6F, 1);
  for (Tensor& sample : samples) sample.values<float>()[0] = 1e3;
  Output(Dense(Add(ops::kLog, NoAttributes{}, {x}, kFloat)));
  ExpectClose(30);
  EXPECT_EQ(Layers().front(), "LOG float32");
  EXPECT_EQ(Quantized({.per_tensor = true}).float_layers.at(0).op, "LOG");
  EXPECT_EQ(Layers({.io = IoType::kInteger}).front(), "LOG int8");
}

TEST_F(QuantizeTest, LookupCoversRowsThatNoSampleReads) {
  graph = {};
  samples = {MakeTensor<int32_t>({1}, {0})};
  const ValueId table = Constant<float>({2, 2}, {1, -1, 4, -3});
  Output(Add(ops::kGather, ops::Gather{}, {table, Input(samples[0])}, kFloat));
  EXPECT_EQ(Layers().front(), "GATHER int8");
  const Tensor unseen = MakeTensor<int32_t>({1}, {1});
  Session session(Quantized().model);
  EXPECT_NEAR(session.Run(std::vector{unseen.view()})[0].values<float>()[0], 4, 0.05);
}

TEST_F(QuantizeTest, JoinsInFloatForAFloatOutput) {
  Output(Join(Dense(x), Dense(x)));
  EXPECT_EQ(Layers().back(), "CONCATENATION float32");
}

TEST_F(QuantizeTest, JoinRescalesOnlyFixedAndSharedOperands) {
  const ValueId fixed = Add(ops::kSoftmax, ops::Softmax{}, {Dense(x)}, kFloat);
  Output(Dense(Join(Join(fixed, Dense(x)), x)));
  EXPECT_THAT(
      Layers({.per_tensor = true}),
      ElementsAre("QUANTIZE int8", "FULLY_CONNECTED int8", "SOFTMAX int8", "FULLY_CONNECTED int8",
                  "QUANTIZE int8", "CONCATENATION int8", "QUANTIZE int8", "CONCATENATION int8",
                  "FULLY_CONNECTED int8", "DEQUANTIZE float32"));
  ExpectClose(32);
}

TEST_F(QuantizeTest, SharedBiasFollowsEachInputScale) {
  const ValueId weights = Constant(Random({kWidth, kWidth}));
  const ValueId bias = Constant(Random({kWidth}, 10, 20));
  Output(Dense(Dense(x, weights, bias), weights, bias));
  ExpectClose(36);
}

TEST_F(QuantizeTest, KeepsTheBiasOfTinyAndZeroWeights) {
  for (const float size : {0.0F, 1e-30F, 1e-9F}) {
    graph.outputs = {Dense(x, Constant(Random({kWidth, kWidth}, -size, size)),
                           Constant(Random({kWidth}, 1, 2)))};
    ExpectClose(45);
  }
}

TEST_F(QuantizeTest, KeepsTheBiasAfterADeadLayer) {
  const ValueId weights = Constant(Random({kWidth, kWidth}));
  const ValueId dead = Relu(Dense(x, weights, Constant(Random({kWidth}, -2e4, -1e4))));
  Output(Dense(dead, weights, Constant(Random({kWidth}))));
  ExpectClose(40);
}

TEST_F(QuantizeTest, LongSumsDoNotOverflow) {
  constexpr int64_t kDepth = 100'000;
  UseInput(kDepth, 0.9F, 1);
  samples.erase(samples.begin() + 2, samples.end());
  Output(Dense(x, Constant(Random({1, kDepth}, 0.9F, 1))));
  ExpectClose(45);
}

TEST_F(QuantizeTest, AccuracyDoesNotDependOnTheDataScale) {
  for (const float size : {1e-9F, 1e9F}) {
    UseInput(kWidth, -size, size);
    Output(Binary(ops::kAdd, Dense(x), x));
    ExpectClose(36);
  }
}

TEST_F(QuantizeTest, WeightOptionsTradeAccuracy) {
  Tensor weights = Random({kWidth, kWidth});
  weights.values<float>()[0] = 8;
  Output(Dense(x, Constant(weights)));
  const auto sqnr = [&](WeightType type, bool per_tensor) {
    return Sqnr({.weights = type, .activations = ActivationType::kInt16, .per_tensor = per_tensor});
  };
  EXPECT_GT(sqnr(WeightType::kInt8, false), sqnr(WeightType::kInt8, true) + 3);
  EXPECT_GT(sqnr(WeightType::kInt8, true), sqnr(WeightType::kInt4, false) + 3);
  EXPECT_GT(sqnr(WeightType::kInt4, false), 12);
}

TEST_F(QuantizeTest, ThreadsAndStackingGiveTheSameFile) {
  Output(Dense(Relu(Dense(x))));
  const std::vector<std::byte> expected = Quantized().model.ToBytes();
  EXPECT_TRUE(Quantized({.run = {.threads = 3}}).model.ToBytes() == expected);

  Tensor stack(kFloat, {std::ssize(samples), kWidth});
  auto next = stack.bytes().begin();
  for (const Tensor& sample : samples) next = std::ranges::copy(sample.bytes(), next).out;
  samples = {stack};
  EXPECT_EQ(Quantized().samples, stack.shape()[0]);
  EXPECT_TRUE(Quantized().model.ToBytes() == expected);
}

TEST_F(QuantizeTest, RefusesBadSamples) {
  Output(Dense(x, Constant(Random({1, kWidth}, 1, 2))));
  samples[14].values<float>()[3] = NAN;
  samples[15].values<float>()[0] = INFINITY;
  ExpectRefusal("sample 14 (counting from 0): input", {.run = {.threads = 2}});
  std::ranges::fill(samples[9].values<float>(), std::numeric_limits<float>::max());
  ExpectRefusal("sample 9 (counting from 0): tensor");
  samples[1] = Random({1, 3});
  ExpectRefusal("must have shape [1, 8], not [1, 3]");
  samples[0] = Tensor(DataType::kInt8, {1, kWidth});
  ExpectRefusal("takes float32, and the sample has int8");
  samples.clear();
  ExpectRefusal("no calibration samples");
}

TEST_F(QuantizeTest, NeedsMemoryOnlyForTheTensorsInUse) {
  constexpr int64_t kTensorBytes = 16 << 10;
  UseInput(kTensorBytes / sizeof(float), -1, 1);
  ValueId last = x;
  for (int layer = 0; layer < 32; ++layer) last = Add(ops::kTanh, NoAttributes{}, {last}, kFloat);
  Output(last);
  const RunOptions tight{.threads = 2, .max_memory = 16 * kTensorBytes};
  EXPECT_EQ(Quantized({.run = tight, .effort = Effort::kFast}).model.ToBytes(),
            Quantized({.effort = Effort::kFast}).model.ToBytes());
  EXPECT_GT(Sqnr({.run = tight}), 20);
}

TEST_F(QuantizeTest, RefusesWhatCannotBeDone) {
  Output(Dense(x));
  ExpectRefusal("int4 weights need",
                {.weights = WeightType::kInt4, .activations = ActivationType::kUint8});
  graph = ModelAccess::Unwrap(Quantized().model).graphs[0];
  ExpectRefusal("already quantized");
}

TEST_F(QuantizeTest, NamesTheSignaturesThatItLeaves) {
  Output(Dense(x));
  Samples stream(samples);
  const Model model =
      ModelAccess::Wrap({.graphs = {graph, graph}, .signatures = {{"main", 0}, {"other", 1}}});
  EXPECT_THAT(Quantize(model, stream).warnings, ElementsAre(HasSubstr("signature \"other\"")));
}

}  // namespace
}  // namespace octavo
