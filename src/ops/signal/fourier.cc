#include "ops/signal/fourier.h"

#include <algorithm>

#include "base/error.h"
#include "ops/movement/movement.h"
#include "ops/signal/transformer.h"

namespace octavo::ops {
namespace {

using Complex = FourierTransformer::Complex;

void CheckLength(const Inference& types, const Size& length) {
  if (length.is_fixed()) CheckFourierLength(length.number());
  // That check is left to each run.
  if (!length.is_fixed()) types.Allows(Truth::Undecided());
}

Size EntriesOf(const Size& length, bool one_sided) {
  return one_sided ? FloorDiv(length, 2) + 1 : length;
}

Sizes SignalSizes(const Fourier& fourier, const Inference& types, std::optional<int> rank) {
  Sizes sizes = types.InputSizes(0, "signal", {rank, DataType::kFloat32});
  if (sizes.size() < 2 || !types.Allows(Same(sizes.back(), 1) | Same(sizes.back(), 2)))
    Fail("the signal has shape {}, but its last axis must have size 1 or 2", ToString(sizes));
  if (fourier.one_sided && !types.Allows(Same(sizes.back(), fourier.inverse ? 2 : 1)))
    Fail("a one-sided transform is between a real signal and a complex spectrum");
  return sizes;
}

void InferFourier(const Fourier& fourier, Inference& types) {
  Sizes sizes = SignalSizes(fourier, types, std::nullopt);
  const Size length = OneInteger(types, 1, "length");
  CheckLength(types, length);
  sizes.back() = fourier.inverse && fourier.one_sided ? 1 : 2;
  sizes[sizes.size() - 2] = EntriesOf(length, fourier.one_sided && !fourier.inverse);
  types.SetOutput(0, DataType::kFloat32, sizes);
}

// The first `count` numbers of a signal, times a window that may be null.
struct Stretch {
  const float* numbers;
  int64_t count;
  int64_t parts;
  const float* window = nullptr;
};

// Returns where the next result goes.
float* TransformStretch(const Fourier& fourier, const FourierTransformer& transformer,
                        const Stretch& stretch, float* result) {
  const std::span<Complex> signal = transformer.signal();
  const int64_t length = std::ssize(signal);
  const int64_t count = std::min(stretch.count, length);
  const auto at = [&](int64_t index, int64_t part) {
    const float number = part < stretch.parts ? stretch.numbers[index * stretch.parts + part] : 0;
    return stretch.window == nullptr ? number : number * stretch.window[index];
  };
  std::span<const Complex> spectrum;
  if (fourier.one_sided && !fourier.inverse) {
    for (int64_t i = 0; i < count; ++i) transformer.real_signal()[i] = at(i, 0);
    spectrum = transformer.TransformReals();
  } else {
    for (int64_t i = 0; i < count; ++i) signal[i] = {at(i, 0), at(i, 1)};
    for (int64_t i = length / 2 + 1; i < length && fourier.one_sided; ++i)
      signal[i] = std::conj(signal[length - i]);
    spectrum = transformer.Transform();
  }
  const double factor = fourier.inverse ? 1 / static_cast<double>(length) : 1;
  const bool is_real = fourier.inverse && fourier.one_sided;
  for (const Complex& entry : spectrum) {
    *result++ = static_cast<float>(entry.real() * factor);
    if (!is_real) *result++ = static_cast<float>(entry.imag() * factor);
  }
  return result;
}

void FourierReference(const Fourier& fourier, const Call& call) {
  const Shape& shape = call.Input(0).shape();
  const FourierTransformer transformer(call, IntegerAt(call.Input(1), 0), fourier.inverse);
  Stretch stretch{call.Input(0).values<float>().data(), shape[shape.rank() - 2], shape.back()};
  const std::span<float> results = call.Output().values<float>();
  for (float* result = results.data(); result != results.data() + results.size();) {
    result = TransformStretch(fourier, transformer, stretch, result);
    stretch.numbers += stretch.count * stretch.parts;
  }
}

void InferShortTime(const Fourier& fourier, Inference& types) {
  const Sizes signal = SignalSizes(fourier, types, 3);
  const Size step = OneInteger(types, 1, "step");
  const Size length = OneInteger(types, 3, "frame length");
  CheckLength(types, length);
  if (fourier.inverse || !types.Allows(AtMost(1, step) & AtMost(length, signal[1]))) {
    Fail("a signal of length {} has no frames of {} at steps of {}", ToString(signal[1]),
         ToString(length), ToString(step));
  }
  if (types.Has(2) &&
      !types.Allows(Same(types.InputSizes(2, "window", {1, DataType::kFloat32})[0], length))) {
    Fail("the window must have the frames' length, {}", ToString(length));
  }
  types.SetOutput(0, DataType::kFloat32,
                  {signal[0], FloorDiv(signal[1] - length, step) + 1,
                   EntriesOf(length, fourier.one_sided), 2});
}

void ShortTimeReference(const Fourier& fourier, const Call& call) {
  const Shape& shape = call.Input(0).shape();
  const int64_t step = IntegerAt(call.Input(1), 0);
  const int64_t length = IntegerAt(call.Input(3), 0);
  const FourierTransformer transformer(call, length, false);
  const float* window = call.Has(2) ? call.Input(2).values<float>().data() : nullptr;
  float* result = call.Output().values<float>().data();
  for (int64_t item = 0; item < shape[0]; ++item) {
    for (int64_t frame = 0; frame < call.Output().shape()[1]; ++frame) {
      const float* start = &call.Input(0).values<float>()[(item * shape[1] + frame * step) * shape[2]];
      result = TransformStretch(fourier, transformer, {start, length, shape[2], window}, result);
    }
  }
}

void InferRealFourier2D(const NoAttributes& /*attributes*/, Inference& types) {
  Sizes sizes = types.InputSizes(0, "input", {.types = DataType::kFloat32});
  const Sizes lengths = types.Integers(1, "lengths");
  if (sizes.size() < 2 || lengths.size() != 2) Fail("it takes two axes, and a length for each");
  for (const Size& length : lengths) CheckLength(types, length);
  sizes[sizes.size() - 2] = lengths[0];
  sizes.back() = EntriesOf(lengths[1], true);
  types.SetOutput(0, DataType::kComplex64, sizes);
}

void RealFourier2DReference(const NoAttributes& /*attributes*/, const Call& call) {
  const Shape& shape = call.Input(0).shape();
  const int64_t height = IntegerAt(call.Input(1), 0);
  const int64_t entries = call.Output().shape().back();
  const int64_t given_rows = shape[shape.rank() - 2];
  const FourierTransformer along_rows(call, IntegerAt(call.Input(1), 1), false);
  const FourierTransformer along_columns(call, height, false);
  const float* input = call.Input(0).values<float>().data();
  const std::span<std::complex<float>> results = call.Output().values<std::complex<float>>();
  for (auto* plane = results.data(); plane != results.data() + results.size();
       plane += height * entries, input += given_rows * shape.back()) {
    for (int64_t row = 0; row < std::min(height, given_rows); ++row) {
      TransformStretch({.one_sided = true}, along_rows, {input + row * shape.back(), shape.back(), 1},
                       reinterpret_cast<float*>(plane + row * entries));
    }
    if (height == 1 && given_rows > 0) continue;
    for (int64_t column = 0; column < entries; ++column) {
      for (int64_t row = 0; row < std::min(height, given_rows); ++row)
        along_columns.signal()[row] = plane[row * entries + column];
      const std::span<const Complex> spectrum = along_columns.Transform();
      for (int64_t row = 0; row < height; ++row) plane[row * entries + column] = spectrum[row];
    }
  }
}

}  // namespace

constexpr OpDef kFourier = DefineOp<Fourier, InferFourier, FourierReference>(
    {.name = "FOURIER", .types = DataType::kFloat32, .planning_operands = Operands(1)});

constexpr OpDef kShortTimeFourier = DefineOp<Fourier, InferShortTime, ShortTimeReference>(
    {.name = "SHORT_TIME_FOURIER", .types = DataType::kFloat32, .planning_operands = Operands(1, 3)});

constexpr OpDef kRealFourier2D = DefineOp<NoAttributes, InferRealFourier2D, RealFourier2DReference>(
    {.name = "RFFT2D",
     .types = DataType::kFloat32,
     .planning_operands = Operands(1),
     .notes = "The result is complex64. The lengths need not be powers of two."});

}  // namespace octavo::ops
