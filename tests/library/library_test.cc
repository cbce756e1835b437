// Uses the shared library as a program outside the project does: through its public headers alone.
#include <gtest/gtest.h>

#include <filesystem>

#include "octavo/octavo.h"

namespace {

std::filesystem::path Example(const char* file) {
  return std::filesystem::path(OCTAVO_SOURCE_DIR) / "examples/fashion_mnist" / file;
}

TEST(Library, QuantizesEvaluatesTimesAndDescribes) {
  const auto model = octavo::Model::Load(Example("model.tflite"));
  octavo::Dataset calibration(Example("calibration_images.npy"), model.inputs(), {.samples = 8});
  const octavo::Model quantized = octavo::Quantize(model, calibration).model;
  EXPECT_EQ(calibration.samples_read(), 8);

  octavo::Session session(quantized);
  octavo::Dataset images(Example("test_images.npy"), session.inputs(), {.samples = 10});
  const octavo::EvaluateOptions options{.labels = Example("test_labels.npy")};
  EXPECT_GT(octavo::Evaluate(session, images, options).top1.value(), 0.7);
  EXPECT_THROW(octavo::Evaluate(session, images, options), octavo::Error);

  EXPECT_EQ(octavo::Bench(quantized, {.runs = 2}).runs, 2);
  EXPECT_EQ(octavo::Inspect(quantized).layers.front().op, "QUANTIZE");
}

TEST(Library, RunsOnTheCallersMemory) {
  octavo::Session session(octavo::Model::Load(Example("model.tflite")));
  const std::vector<float> pixels(28 * 28);
  const octavo::TensorView input{octavo::DataType::kFloat32, {1, 28, 28, 1}, pixels.data()};
  EXPECT_EQ(session.Run({&input, 1})[0].values<float>().size(), 10);
}

TEST(Library, RangeOperatorsAreFunctions) {
  using namespace octavo::range_ops;
  const auto floats = [](const octavo::Tensor& tensor) {
    return std::vector(tensor.values<float>().begin(), tensor.values<float>().end());
  };
  const std::vector<float> reals = {-2, 1, 3, 8};
  const octavo::TensorView matrix{octavo::DataType::kFloat32, {2, 2}, reals.data()};
  const Conversion exact_zero{.mode = Mode::kMinFirst};
  const Ranged codes = QuantizeV2(matrix, {-55, 200}, exact_zero);
  EXPECT_EQ(floats(Dequantize(QuantizedRelu6(codes), exact_zero)),
            (std::vector<float>{0, 1, 3, 6}));

  const Ranged product = QuantizedMatMul(codes, codes, /*transpose_a=*/true);
  EXPECT_EQ(product.codes.values<int32_t>()[1], -2 * 1 + 3 * 8);
  EXPECT_EQ(RequantizationRange(product).max, QuantizeDownAndShrinkRange(product).range.max);
  const Ranged image = QuantizedReshape(codes, {1, 2, -1, 1});
  EXPECT_EQ(QuantizedAvgPool(image, {2, 2}, {1, 1}, Padding::kValid).codes.values<uint8_t>()[0],
            57);
  EXPECT_EQ(QuantizedConcat(std::vector<RangedView>{codes, codes}, 1).codes.shape()[1], 4);

  const std::vector<Range> columns = {{0, 255}, {0, 1}};
  EXPECT_EQ(QuantizeV2(matrix, columns, 1).codes.values<uint8_t>()[1], 255);
  const Gradients gradients = FakeQuantWithMinMaxVarsPerChannelGradient(matrix, matrix, columns);
  EXPECT_EQ(gradients.ranges[0].min, -2);
  EXPECT_EQ(gradients.ranges[1].max, 8);
  EXPECT_THROW(QuantizeV2(matrix, {1, -1}), octavo::Error);
}

}  // namespace
