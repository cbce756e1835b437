// Quantizes the Fashion-MNIST model, saves it as int8.tflite, and scores it.
//
//   quantize examples/fashion_mnist

#include <octavo/octavo.h>

#include <cstdio>
#include <exception>
#include <filesystem>

int main(int argc, char** argv) {
  if (argc != 2) {
    std::fprintf(stderr, "usage: quantize FOLDER\n");
    return 2;
  }
  const std::filesystem::path folder = argv[1];
  try {
    const auto model = octavo::Model::Load(folder / "model.tflite");
    octavo::Dataset samples(folder / "calibration_images.npy", model.inputs());
    const octavo::Model quantized = octavo::Quantize(model, samples).model;
    quantized.Save("int8.tflite");

    octavo::Session session(quantized, {.threads = 2});
    octavo::Dataset images(folder / "test_images.npy", session.inputs());
    const auto score = octavo::Evaluate(session, images, {.labels = folder / "test_labels.npy"});
    std::printf("top-1: %.1f%%\n", 100 * score.top1.value());
  } catch (const std::exception& error) {
    std::fprintf(stderr, "error: %s\n", error.what());
    return 1;
  }
}
