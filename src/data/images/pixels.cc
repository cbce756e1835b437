#include "data/images/pixels.h"

#include <algorithm>
#include <cmath>
#include <type_traits>
#include <utility>
#include <vector>

#include "base/error.h"
#include "base/spelling.h"

namespace octavo::data {
namespace {

constexpr int64_t kMaxPixels = int64_t{1} << 28;

// Fixed-point weights make the result the same on every CPU.
constexpr int kWeightBits = 22;

// The source pixels that make one result pixel: a run from `first`, with a weight for each.
struct Taps {
  int64_t first = 0;
  std::vector<int32_t> weights;
};

Taps TriangleTaps(int64_t index, int64_t from, int64_t to) {
  const double step = static_cast<double>(from) / static_cast<double>(to);
  const double radius = std::max(step, 1.0);
  const double centre = (static_cast<double>(index) + 0.5) * step;
  const auto height = [&](int64_t source) {
    return std::max(0.0, 1 - std::abs(static_cast<double>(source) + 0.5 - centre) / radius);
  };

  Taps taps{std::max<int64_t>(std::llround(centre - radius), 0)};
  const int64_t end = std::min<int64_t>(std::llround(centre + radius), from);
  double total = 0;
  for (int64_t source = taps.first; source < end; ++source) total += height(source);
  for (int64_t source = taps.first; source < end; ++source) {
    taps.weights.push_back(std::lround(height(source) / total * (1 << kWeightBits)));
  }
  return taps;
}

// Bytes are summed in fixed point, and floats in double.
template <class T>
using PixelSum = std::conditional_t<std::is_integral_v<T>, int64_t, double>;

template <class T>
T FromFixedPoint(PixelSum<T> sum, int bits) {
  if constexpr (std::is_integral_v<T>) {
    return static_cast<T>(std::min<int64_t>((sum + (1 << (bits - 1))) >> bits, 255));
  } else {
    return static_cast<T>(std::min(sum / (1 << bits), 255.0));
  }
}

template <class T>
void MixChannels(std::span<const T> source, int64_t channels, std::span<T> target) {
  for (size_t index = 0; index < target.size(); ++index) {
    if (channels == 3) {
      target[index] = source[index / 3];
    } else {
      // ITU-R BT.601 luma, in 16-bit fixed point.
      const auto part = [&](int channel) -> PixelSum<T> { return source[index * 3 + channel]; };
      target[index] = FromFixedPoint<T>(19595 * part(0) + 38470 * part(1) + 7471 * part(2), 16);
    }
  }
}

template <class T>
Tensor ResizeAxis(Tensor image, int axis, int64_t size) {
  Shape shape = image.shape();
  const int64_t old_size = std::exchange(shape[axis], size);
  if (size == old_size) return image;
  Tensor result = BlankImage(shape[0], shape[1], shape[2], image.dtype());

  std::vector<Taps> filter;
  for (int64_t index = 0; index < size; ++index) {
    filter.push_back(TriangleTaps(index, old_size, size));
  }
  const int64_t outer = axis == 0 ? 1 : shape[0];
  const int64_t inner = axis == 0 ? shape[1] * shape[2] : shape[2];
  const T* line = image.values<T>().data();
  T* target = result.values<T>().data();
  for (int64_t row = 0; row < outer; ++row, line += old_size * inner) {
    for (const Taps& taps : filter) {
      for (int64_t offset = 0; offset < inner; ++offset) {
        int64_t source = taps.first * inner + offset;
        PixelSum<T> sum = 0;
        for (const PixelSum<T> weight : taps.weights) {
          sum += weight * line[source];
          source += inner;
        }
        *target++ = FromFixedPoint<T>(sum, kWeightBits);
      }
    }
  }
  return result;
}

}  // namespace

Tensor BlankImage(int64_t height, int64_t width, int64_t channels, DataType type) {
  if (height > kMaxPixels / std::max<int64_t>(width, 1)) {
    Fail("an image of {}x{} is past the limit of {} pixels", height, width, kMaxPixels);
  }
  return Tensor(type, {height, width, channels});
}

Tensor WithChannels(Tensor image, int64_t channels) {
  if (image.shape()[2] == channels) return image;
  Tensor result = BlankImage(image.shape()[0], image.shape()[1], channels, image.dtype());
  if (image.dtype() == DataType::kUint8) {
    MixChannels<uint8_t>(image.values<uint8_t>(), channels, result.values<uint8_t>());
  } else {
    MixChannels<float>(image.values<float>(), channels, result.values<float>());
  }
  return result;
}

Tensor Resize(Tensor image, ImageSize size) {
  const auto along = image.dtype() == DataType::kUint8 ? &ResizeAxis<uint8_t> : &ResizeAxis<float>;
  return along(along(std::move(image), 1, size.width), 0, size.height);
}

Tensor Letterbox(Tensor image, ImageSize size) {
  constexpr uint8_t kGrey = 114;
  Tensor result = BlankImage(size.height, size.width, image.shape()[2], image.dtype());
  if (image.dtype() == DataType::kUint8) {
    std::ranges::fill(result.values<uint8_t>(), kGrey);
  } else {
    std::ranges::fill(result.values<float>(), kGrey);
  }
  const ImageSize own = SizeOfImage(image);
  const double ratio = std::min(static_cast<double>(size.height) / own.height,
                                static_cast<double>(size.width) / own.width);
  const auto scaled = [&](int64_t side) { return std::max<int64_t>(std::llrint(side * ratio), 1); };
  const ImageSize inner{scaled(own.height), scaled(own.width)};
  image = Resize(std::move(image), inner);

  const int64_t top = (size.height - inner.height) / 2;
  const int64_t left = (size.width - inner.width) / 2;
  const size_t pixel = image.shape()[2] * SizeOf(image.dtype());
  for (int64_t y = 0; y < inner.height; ++y) {
    std::copy_n(&image.bytes()[y * inner.width * pixel], inner.width * pixel,
                &result.bytes()[((top + y) * size.width + left) * pixel]);
  }
  return result;
}

Tensor CropCentre(const Tensor& image, ImageSize size) {
  const ImageSize whole = SizeOfImage(image);
  if (size.height > whole.height || size.width > whole.width) {
    Fail("cannot crop {}x{} pixels from an image of {}x{}; enlarge it first with {}", size.height,
         size.width, whole.height, whole.width, OptionName("resize"));
  }
  const auto margin = [](int64_t spare) { return std::llrint(static_cast<double>(spare) / 2); };
  const int64_t top = margin(whole.height - size.height);
  const int64_t left = margin(whole.width - size.width);
  const size_t pixel = image.shape()[2] * SizeOf(image.dtype());
  Tensor result = BlankImage(size.height, size.width, image.shape()[2], image.dtype());
  for (int64_t y = 0; y < size.height; ++y) {
    std::copy_n(&image.bytes()[((top + y) * whole.width + left) * pixel], size.width * pixel,
                &result.bytes()[y * size.width * pixel]);
  }
  return result;
}

Tensor ToChannelsFirst(const Tensor& image) {
  const Shape& shape = image.shape();
  Tensor result(image.dtype(), {shape[2], shape[0], shape[1]});
  const auto move = [&](auto source, auto* target) {
    for (int64_t channel = 0; channel < shape[2]; ++channel) {
      for (int64_t pixel = 0; pixel < shape[0] * shape[1]; ++pixel) {
        *target++ = source[pixel * shape[2] + channel];
      }
    }
  };
  if (image.dtype() == DataType::kUint8) {
    move(image.values<uint8_t>(), result.values<uint8_t>().data());
  } else {
    move(image.values<float>(), result.values<float>().data());
  }
  return result;
}

}  // namespace octavo::data
