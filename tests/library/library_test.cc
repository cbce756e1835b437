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

}  // namespace
