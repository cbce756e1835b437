#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "octavo/data.h"
#include "octavo/tensor.h"

// Operations on images of shape [height, width, channels], with values from 0 to 255. Their type is
// uint8, or float32 to keep the levels of a 16-bit file.
namespace octavo::data {

// 65535 / 255.
inline constexpr float kDeepLevelsPerStep = 257;

inline ImageSize SizeOfImage(const Tensor& image) { return {image.shape()[0], image.shape()[1]}; }

// Throws if the size is past the limit on pixels.
Tensor BlankImage(int64_t height, int64_t width, int64_t channels = 3,
                  DataType type = DataType::kUint8);

// Between grey and RGB.
Tensor WithChannels(Tensor image, int64_t channels);

// Bilinear, with the filter widened when shrinking so that every pixel counts. This is the
// resizing of Pillow and torchvision, which most models were trained with.
Tensor Resize(Tensor image, ImageSize size);

// Resized to fit with its aspect kept, and centred on grey. An odd pixel of margin goes below or to
// the right. This is how YOLO detectors are trained.
Tensor Letterbox(Tensor image, ImageSize size);

// Half a pixel of margin is rounded to even, as in torchvision.
Tensor CropCentre(const Tensor& image, ImageSize size);

// A float32 image's values times `factor`, each rounded to the nearest T.
template <class T>
Tensor RoundedImage(const Tensor& image, float factor) {
  Tensor result(kDataTypeOf<T>, image.shape());
  std::ranges::transform(image.values<float>(), result.values<T>().begin(), [factor](float value) {
    return static_cast<T>(std::lround(value * factor));
  });
  return result;
}

// To [channels, height, width].
Tensor ToChannelsFirst(const Tensor& image);

}  // namespace octavo::data
