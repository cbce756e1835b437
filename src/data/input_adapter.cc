#include "data/input_adapter.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/error.h"
#include "base/limits.h"
#include "base/one_vector.h"
#include "base/spelling.h"
#include "data/arrays/array_reader.h"
#include "data/images/pixels.h"
#include "data/input_shape.h"
#include "data/values.h"

namespace octavo::data {
namespace {

void CheckSide(std::string_view option, int64_t side) {
  if (side < 1 || side > kMaxElements) Fail("{} cannot be {} pixels", OptionName(option), side);
}

template <class Choice>
void CheckSize(std::string_view option, const Choice& choice) {
  if (const auto* size = std::get_if<ImageSize>(&choice)) {
    CheckSide(option, size->height);
    CheckSide(option, size->width);
  }
}

void CheckOptions(const DataOptions& options) {
  if (options.samples && *options.samples < 1) Fail("{} must be at least 1", OptionName("samples"));
  for (const float mean : options.mean) {
    if (!std::isfinite(mean)) Fail("{} cannot be {}", OptionName("mean"), mean);
  }
  for (const float deviation : options.std) {
    if (!std::isnormal(deviation)) Fail("{} cannot be {}", OptionName("std"), deviation);
  }
  CheckSize("resize", options.resize);
  CheckSize("crop", options.crop);
  if (const auto* side = std::get_if<int64_t>(&options.resize)) CheckSide("resize", *side);
  const auto* share = std::get_if<double>(&options.crop);
  if (share != nullptr && !(*share > 0 && *share <= 1)) {
    Fail("{} as a fraction must be above 0 and at most 1, not {}", OptionName("crop"), *share);
  }
}

bool TakesImages(const TensorInfo& input) {
  return input.shape.rank() == 4 && FindImageAxes(ShapeForImages(input));
}

bool TakesReals(const TensorInfo& input) {
  return input.dtype == DataType::kFloat32 || input.scale != 0;
}

// The input's size, with the image's own wherever that is open.
ImageSize TargetSize(const Tensor& image, const Shape& input, const ImageAxes& axes) {
  const auto choose = [](int64_t wanted, int64_t own) {
    return wanted == Shape::kOpen ? own : wanted;
  };
  return {choose(input[axes.height], image.shape()[0]),
          choose(input[axes.width], image.shape()[1])};
}

Tensor ResizeTo(Tensor image, ImageSize size, const DataOptions& options) {
  return (options.letterbox ? Letterbox : Resize)(std::move(image), size);
}

Tensor ApplyResize(Tensor image, const DataOptions& options) {
  if (const auto* size = std::get_if<ImageSize>(&options.resize)) {
    return ResizeTo(std::move(image), *size, options);
  }
  if (const auto* side = std::get_if<int64_t>(&options.resize)) {
    if (options.letterbox) return Letterbox(std::move(image), {*side, *side});
    const ImageSize own = SizeOfImage(image);
    const int64_t shorter = std::min(own.height, own.width);
    return Resize(std::move(image), {own.height * *side / shorter, own.width * *side / shorter});
  }
  return image;
}

ImageSize CropSize(ImageSize own, ImageSize target, const DataOptions& options) {
  if (const auto* size = std::get_if<ImageSize>(&options.crop)) return *size;
  if (const auto* share = std::get_if<double>(&options.crop)) {
    const auto part = [share](int64_t side) {
      return std::max<int64_t>(std::llround(static_cast<double>(side) * *share), 1);
    };
    return {part(own.height), part(own.width)};
  }
  if (options.letterbox || std::holds_alternative<std::monostate>(options.resize)) return own;
  return {std::min(own.height, target.height), std::min(own.width, target.width)};
}

// Pixels as image files have them, which need no resizing.
bool HoldsPixels(const TensorView& sample, const TensorInfo& input) {
  return sample.dtype == DataType::kUint8 && NeedsChannelsFirst(sample.shape, input);
}

Tensor AsImage(TensorView sample) {
  Shape& shape = sample.shape;
  const Shape given = shape;
  while (shape.rank() > 3 && shape[0] == 1) shape = RowShape(shape);
  if (shape.rank() == 2) shape.push_back(1);
  if (sample.dtype != DataType::kUint8 || shape.rank() != 3 || shape.count() == 0 ||
      (shape[2] != 1 && shape[2] != 3)) {
    Fail("{}, {} and {} need uint8 pixels of shape [height, width, 1 or 3], not {} {}",
         OptionName("letterbox"), OptionName("resize"), OptionName("crop"), ToString(sample.dtype),
         ToString(given));
  }
  return Tensor(sample);
}

}  // namespace

Tensor Stack(std::vector<Row> rows, int64_t count) {
  if (count == 1) return std::move(rows[0].tensor);
  const Tensor& first = rows[0].tensor;
  Shape shape = first.shape();
  if (shape.rank() == 0) shape.push_back(1);
  shape[0] *= count;
  Tensor stack(first.dtype(), shape);
  auto target = stack.bytes().begin();
  for (int64_t index = 0; index < count; ++index) {
    const Tensor& row = rows[std::min(index, std::ssize(rows) - 1)].tensor;
    if (row.shape() != first.shape()) {
      Fail("samples of shapes {} and {} cannot share a batch", ToString(first.shape()),
           ToString(row.shape()));
    }
    target = std::ranges::copy(row.bytes(), target).out;
  }
  return stack;
}

InputAdapter::InputAdapter(TensorInfo input, DataOptions options, bool is_one_vector)
    : input_(std::move(input)), options_(std::move(options)), is_one_vector_(is_one_vector) {}

std::vector<InputAdapter> InputAdapter::ForInputs(std::span<const TensorInfo> inputs,
                                                  const DataOptions& options) {
  CheckOptions(options);
  const bool has_images = std::ranges::any_of(inputs, TakesImages);
  const bool has_reals = std::ranges::any_of(inputs, TakesReals);
  std::vector<InputAdapter> adapters;
  for (const TensorInfo& input : inputs) {
    const bool applies = has_images ? TakesImages(input) : !has_reals || TakesReals(input);
    adapters.push_back(
        InputAdapter(input, applies ? options : DataOptions(), IsOneVector(input, inputs)));
  }
  return adapters;
}

bool InputAdapter::resamples() const {
  return options_.letterbox || !std::holds_alternative<std::monostate>(options_.resize) ||
         !std::holds_alternative<std::monostate>(options_.crop);
}

std::optional<Placement> InputAdapter::PlaceSample(const Shape& sample) const {
  const std::optional<Placement> placement = Place(sample, input_.shape);
  return is_one_vector_ && placement && placement->batch > 1 ? std::nullopt : placement;
}

bool InputAdapter::IsOneSample(const Shape& array) const {
  if (resamples()) return array.rank() < 3 || (array.rank() == 3 && array.back() == 3);
  if (input_.open_rank) return array.rank() == 0;
  const auto fits = [&](const Shape& sample) {
    return PlaceSample(sample) || NeedsChannelsFirst(sample, input_);
  };
  if (array.rank() > 0 && fits(RowShape(array))) return false;
  if (!fits(array)) FailShape("the array", array, input_);
  return true;
}

Row InputAdapter::Convert(TensorView sample) const {
  if (input_.open_rank && sample.shape.rank() > 0) {
    Shape batch{1};
    for (const int64_t size : sample.shape) batch.push_back(size);
    return {ConvertValues({sample.dtype, batch, sample.data}, input_, options_), 1};
  }
  const std::optional<Placement> placement = PlaceSample(sample.shape);
  if (!placement) FailShape("the sample", sample.shape, input_);
  sample.shape = placement->shape;
  return {ConvertValues(sample, input_, options_), placement->batch};
}

Row InputAdapter::FromSample(const TensorView& sample) const {
  return resamples() || HoldsPixels(sample, input_) ? FromImage(AsImage(sample)) : Convert(sample);
}

Row InputAdapter::FromImage(Tensor image) const {
  const Shape shape = ShapeForImages(input_);
  const std::optional<ImageAxes> axes = FindImageAxes(shape);
  if (!axes || shape[axes->height] == 0 || shape[axes->width] == 0) {
    Fail("input {} has shape {}, which is not that of a grey or colour image; give it an array",
         Quoted(input_.name), ToString(shape));
  }
  image = WithChannels(std::move(image), axes->channels ? shape[*axes->channels] : 1);
  image = ApplyResize(std::move(image), options_);
  image =
      CropCentre(image, CropSize(SizeOfImage(image), TargetSize(image, shape, *axes), options_));
  const ImageSize target = TargetSize(image, shape, *axes);
  image = ResizeTo(std::move(image), target, options_);
  if (axes->channels_first()) image = ToChannelsFirst(image);
  if (image.dtype() == DataType::kFloat32) image = FromDeepImage(std::move(image));
  TensorView pixels = image.view();
  // Three axes might otherwise fit [batch, height, width] as they are.
  if (!axes->channels) pixels.shape = {target.height, target.width};
  return Convert(pixels);
}

Tensor InputAdapter::FromDeepImage(Tensor image) const {
  if (Normalizes(options_)) return image;
  if (SizeOf(input_.dtype) == 1) return RoundedImage<uint8_t>(image, 1);
  if (TakesReals(input_)) return image;
  return RoundedImage<int32_t>(image, kDeepLevelsPerStep);
}

Tensor InputAdapter::FromArray(const TensorView& array) const {
  if (input_.open_rank) return ConvertValues(array, input_, options_);
  const bool as_pixels =
      array.shape.rank() > 0 && HoldsPixels({array.dtype, RowShape(array.shape)}, input_);
  if (IsBatchFor(array.shape, input_.shape) && !resamples() && !as_pixels) {
    return ConvertValues(array, input_, options_);
  }

  std::vector<Row> rows;
  if (IsOneSample(array.shape)) {
    rows.push_back(FromSample(array));
    const int64_t batch = rows[0].batch;
    return Stack(std::move(rows), batch);
  }
  if (array.shape.count() == 0) Fail("the array of shape {} is empty", ToString(array.shape));
  TensorView sample{array.dtype, RowShape(array.shape), array.data};
  for (int64_t index = 0; index < array.shape[0]; ++index) {
    rows.push_back(FromSample(sample));
    sample.data = static_cast<const std::byte*>(sample.data) + sample.byte_size();
  }
  const Shape row = rows[0].tensor.shape();
  const bool are_whole = rows[0].batch == 1 && row.rank() > 0 && row[0] != 1;
  Tensor stack = Stack(std::move(rows), array.shape[0]);
  if (!are_whole || array.shape[0] == 1) return stack;
  // Joined along their own first axis, whole samples would run as one longer sample.
  Shape shape{array.shape[0]};
  for (const int64_t size : row) shape.push_back(size);
  return Tensor(TensorView{stack.dtype(), shape, stack.bytes().data()});
}

}  // namespace octavo::data
