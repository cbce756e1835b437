// Whole runs of training, so that the sanitizers see them.
#include "octavo/finetune.h"

#include <gtest/gtest.h>

#include <random>

#include "formats/saving.h"
#include "model/model_access.h"
#include "ops/layers/convolution.h"
#include "ops/movement/transpose.h"
#include "support/graph_builder.h"

namespace octavo {
namespace {

Tensor NormalTensor(const Shape& shape, uint32_t seed) {
  std::mt19937 random(seed);
  std::normal_distribution<float> normal;
  Tensor tensor(DataType::kFloat32, shape);
  for (float& value : tensor.values<float>()) value = normal(random);
  return tensor;
}

class PlanarImages final : public SampleStream {
 public:
  std::optional<std::vector<Tensor>> Next() override {
    if (given_ == 40) return std::nullopt;
    return std::vector{NormalTensor({1, 3, 10, 10}, given_++)};
  }

 private:
  uint32_t given_ = 0;
};

// An ONNX file of one Conv on an NCHW input, which reading it puts a transpose before.
Model PlanarConvolution() {
  testing::GraphBuilder builder;
  const auto transpose = [&](ValueId id, const std::vector<int32_t>& order) {
    return builder.Add(ops::kTranspose, NoAttributes{}, {id, builder.Constant<int32_t>({4}, order)},
                       DataType::kFloat32);
  };
  const ValueId image = transpose(builder.Input(NormalTensor({1, 3, 10, 10}, 0)), {0, 2, 3, 1});
  const ValueId weights = builder.Constant(NormalTensor({8, 3, 3, 3}, 100));
  const ValueId features = builder.Add(ops::kConv2D, ops::Convolution{{.stride = {2, 2}}},
                                       {image, weights}, DataType::kFloat32);
  builder.Output(transpose(features, {0, 3, 1, 2}));
  std::vector<std::string> warnings;
  return Model::FromBytes(WriteModel({.graphs = {builder.graph}}, FileFormat::kOnnx, warnings));
}

TEST(Finetune, TrainsAnOnnxModelWhoseInputIsTransposed) {
  const Model model = PlanarConvolution();
  ASSERT_EQ(ModelAccess::Unwrap(model).graphs[0].nodes.front().op, &ops::kTranspose);

  const auto losses_on = [&](int threads) {
    std::vector<double> losses;
    FinetuneOptions options{.quantize = {.weights = WeightType::kInt4, .run = {.threads = threads}},
                            .epochs = 2,
                            .batch_size = 8};
    options.monitor = [&](const FinetuneStatus& status) { losses.push_back(status.loss); };
    Dataset samples(std::make_unique<PlanarImages>(), model.inputs());
    EXPECT_GT(Finetune(model, samples, options).after.sqnr_db, 15);
    return losses;
  };
  const std::vector<double> losses = losses_on(1);
  EXPECT_EQ(losses.size(), 8);
  EXPECT_EQ(losses_on(2), losses);
}

}  // namespace
}  // namespace octavo
