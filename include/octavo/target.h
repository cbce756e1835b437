#pragma once

namespace octavo {

enum class FileFormat { kTflite, kOnnx };

// The runtime that a model is made for.
enum class Target {
  kDefault,      // Right in Octavo and in its format's own runtime, and fastest in Octavo.
  kOnnxRuntime,  // ONNX, with layers that ONNX Runtime fuses to its integer kernels.
  kLiteRt,       // .tflite, with operators that LiteRT's XNNPACK delegate takes.
  kMicro,        // .tflite for tflite-micro and NPUs: all integer, with fixed shapes.
};

}  // namespace octavo
