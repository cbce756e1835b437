#pragma once

#include <cstdint>

#include "octavo/data.h"
#include "octavo/tensor.h"

// Operations on images of type uint8 and shape [height, width, channels].
namespace octavo::data {

inline ImageSize SizeOfImage(const Tensor& image) { return {image.shape()[0], image.shape()[1]}; }

// Throws if the size is past the limit on pixels.
Tensor BlankImage(int64_t height, int64_t width, int64_t channels = 3);

// Between grey and RGB.
Tensor WithChannels(Tensor image, int64_t channels);

// Bilinear, with the filter widened when shrinking so that every pixel counts. This is the
// resizing of Pillow and torchvision, which most models were trained with.
Tensor Resize(Tensor image, ImageSize size);

Tensor CropCentre(const Tensor& image, ImageSize size);

// To [channels, height, width].
Tensor ToChannelsFirst(const Tensor& image);

}  // namespace octavo::data
