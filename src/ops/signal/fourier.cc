#include "ops/signal/fourier.h"

#include <algorithm>

#include "base/error.h"
#include "ops/movement/movement.h"
#include "ops/signal/transformer.h"

namespace octavo::ops {
namespace {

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

void FourierReference(const Fourier& fourier, const Call& call) {
  const Shape& shape = call.Input(0).shape();
  const int rows = shape.rank() - 2;
  FourierTransformer transformer(call, fourier, IntegerAt(call.Input(1), 0));
  SignalPart signal{call.Input(0).values<float>().data(), shape[rows], shape.back()};
  const std::span<float> results = call.Output().values<float>();
  const int64_t size = AxesFrom(call.Output().shape(), rows).count();
  for (int64_t first = 0; first < std::ssize(results); first += size) {
    transformer.Add(signal, &results[first]);
    signal.numbers += signal.count * signal.parts;
  }
  transformer.Finish();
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
  types.SetOutput(
      0, DataType::kFloat32,
      {signal[0], FloorDiv(signal[1] - length, step) + 1, EntriesOf(length, fourier.one_sided), 2});
}

void ShortTimeReference(const Fourier& fourier, const Call& call) {
  const Shape& shape = call.Input(0).shape();
  const int64_t step = IntegerAt(call.Input(1), 0);
  const int64_t length = IntegerAt(call.Input(3), 0);
  FourierTransformer transformer(call, fourier, length);
  const float* window = call.Has(2) ? call.Input(2).values<float>().data() : nullptr;
  float* result = call.Output().values<float>().data();
  for (int64_t item = 0; item < shape[0]; ++item) {
    for (int64_t frame = 0; frame < call.Output().shape()[1]; ++frame) {
      const float* start =
          &call.Input(0).values<float>()[(item * shape[1] + frame * step) * shape[2]];
      transformer.Add({start, length, shape[2], window}, result);
      result += 2 * call.Output().shape()[2];
    }
  }
  transformer.Finish();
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
  const int64_t width = 2 * call.Output().shape().back();
  const int64_t given_rows = shape[shape.rank() - 2];
  const int64_t rows = std::min(height, given_rows);
  const int64_t planes = Axes(shape, 0, shape.rank() - 2).count();
  const float* input = call.Input(0).values<float>().data();
  auto* results = reinterpret_cast<float*>(call.Output().data);
  FourierTransformer along_rows(call, {.one_sided = true}, IntegerAt(call.Input(1), 1));
  for (int64_t plane = 0; plane < planes; ++plane) {
    for (int64_t row = 0; row < rows; ++row) {
      along_rows.Add({input + (plane * given_rows + row) * shape.back(), shape.back(), 1},
                     results + (plane * height + row) * width);
    }
  }
  along_rows.Finish();
  if (height == 1 && rows == 1) return;
  FourierTransformer along_columns(call, {}, height);
  for (int64_t plane = 0; plane < planes; ++plane) {
    for (int64_t column = 0; column < width; column += 2) {
      float* top = results + plane * height * width + column;
      along_columns.Add({.numbers = top, .count = rows, .parts = 2, .stride = width}, top);
    }
  }
  along_columns.Finish();
}

}  // namespace

constexpr OpDef kFourier = DefineOp<Fourier, InferFourier, FourierReference>(
    {.name = "FOURIER", .types = DataType::kFloat32, .planning_operands = Operands(1)});

constexpr OpDef kShortTimeFourier =
    DefineOp<Fourier, InferShortTime, ShortTimeReference>({.name = "SHORT_TIME_FOURIER",
                                                           .types = DataType::kFloat32,
                                                           .planning_operands = Operands(1, 3)});

constexpr OpDef kRealFourier2D = DefineOp<NoAttributes, InferRealFourier2D, RealFourier2DReference>(
    {.name = "RFFT2D",
     .types = DataType::kFloat32,
     .planning_operands = Operands(1),
     .notes = "The result is complex64. The lengths need not be powers of two."});

}  // namespace octavo::ops
