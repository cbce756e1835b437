#include "ops/elementwise/conversion.h"

#include <algorithm>
#include <cmath>
#include <complex>
#include <functional>
#include <limits>
#include <numeric>

#include "base/error.h"
#include "numerics/float16.h"
#include "ops/elementwise/elementwise.h"

namespace octavo::ops {
namespace {

constexpr TypeSet kRequantizable = kQuantized | DataType::kInt32;
constexpr TypeSet kQuantizable = kRequantizable | DataType::kFloat32;
constexpr TypeSet kDequantizable = kQuantized | DataType::kFloat16;

// A tensor's shape is final only when planning, so that is when its scales are counted.
// For the first operand or the result, which have one shape.
void CheckScales(const Inference& types, const TensorType& type, std::string_view role) {
  const Quantization& scales = type.quantization;
  if (scales.empty()) Fail("the {} is {} but has no scale", role, ToString(type.dtype));
  if (!scales.per_channel()) return;
  const Sizes& sizes = types.sizes(0);
  if (scales.axis < 0 || scales.axis >= std::ssize(sizes) ||
      !types.Allows(Same(sizes[scales.axis], std::ssize(scales.scales)))) {
    Fail("the {} has {} scales along axis {}, which does not fit its shape {}", role,
         scales.scales.size(), scales.axis, ToString(sizes));
  }
}

void InferQuantize(const NoAttributes& /*attributes*/, Inference& types) {
  const TensorType& input = types.Input(0, "input", {.types = kQuantizable, .scaled = true});
  const bool from_float = input.dtype == DataType::kFloat32;
  const TensorType& output = types.Declared(0, {.types = from_float ? kQuantized : kRequantizable,
                                                .scaled = true,
                                                .per_channel = from_float});
  types.SetOutputLikeInput(output.dtype, from_float);
  CheckScales(types, output, "output");
  if (from_float) return;
  CheckScales(types, input, "input");
  ScaleRatio(input, output);
}

template <class In>
void Requantize(const Call& call) {
  const UnaryTypes types = TypesOfUnary(call);
  const Multiplier ratio = ScaleRatio(types.input, types.output);
  const int64_t input_zero = types.input.quantization.zero_point();
  const int64_t result_zero = types.output.quantization.zero_point();
  Dispatch<kRequantizable>(types.output.dtype, [&]<class Out>() {
    MapElements<In, Out>(call, [=](In x) {
      return Saturate<Out>(result_zero + Rescale(Saturate<int32_t>(x - input_zero), ratio));
    });
  });
}

void QuantizeReference(const NoAttributes& /*attributes*/, const Call& call) {
  const Operand& input = call.Input(0);
  if (input.dtype() == DataType::kFloat32) {
    QuantizeReals(input.values<float>(), call.Output(), call.rounding());
  } else if (call.rounding() == Rounding::kHalfEven && kQuantized.contains(input.dtype()) &&
             kQuantized.contains(call.Output().dtype())) {
    const auto reals = call.Scratch<float>(input.shape().count());
    Dequantize(input, reals);
    QuantizeReals(reals, call.Output(), call.rounding());
  } else {
    Dispatch<kRequantizable>(input.dtype(), [&]<class In>() { Requantize<In>(call); });
  }
}

void InferDequantize(const NoAttributes& /*attributes*/, Inference& types) {
  const TensorType& input =
      types.Input(0, "input", {.types = kDequantizable, .scaled = true, .per_channel = true});
  if (input.dtype != DataType::kFloat16) CheckScales(types, input, "input");
  types.SetOutputLikeInput(DataType::kFloat32);
}

void DequantizeReference(const NoAttributes& /*attributes*/, const Call& call) {
  if (call.Input(0).dtype() == DataType::kFloat16) {
    MapElements<uint16_t, float>(call, Float16ToFloat);
  } else {
    Dequantize(call.Input(0), call.Output().values<float>());
  }
}

void InferCast(const NoAttributes& /*attributes*/, Inference& types) {
  types.Input(0, "input");
  const DataType dtype = types.Declared(0).dtype;
  types.SetOutputLikeInput(dtype);
  types.CombineElements([&](const Sizes& operand) {
    return dtype == DataType::kBool ? AsElement(!Same(operand[0], 0)) : operand[0];
  });
}

template <class Out, class In>
Out Convert(In value) {
  if constexpr (std::is_floating_point_v<In> && std::is_integral_v<Out> &&
                !std::is_same_v<Out, bool>) {
    using Limits = std::numeric_limits<Out>;
    if (std::isnan(value)) return 0;
    if (value <= static_cast<In>(Limits::min())) return Limits::min();
    if (value >= static_cast<In>(Limits::max())) return Limits::max();
  }
  return static_cast<Out>(value);
}

template <class In>
void CastFrom(const Call& call) {
  Dispatch<kNumbersOrBool>(call.Output().dtype(), [&]<class Out>() {
    MapElements<In, Out>(call, [](In x) { return Convert<Out>(x); });
  });
}

void CastNumbers(const Call& call) {
  Dispatch<kNumbersOrBool>(call.Input(0).dtype(), [&]<class In>() { CastFrom<In>(call); });
}

void ToFloat32(const Call& call) {
  if (call.Input(0).dtype() == DataType::kFloat16) {
    MapElements<uint16_t, float>(call, Float16ToFloat);
  } else if (call.Input(0).dtype() == DataType::kFloat64) {
    MapElements<double, float>(call, std::identity());
  } else if (call.Input(0).dtype() == DataType::kComplex64) {
    MapElements<std::complex<float>, float>(call, [](std::complex<float> z) { return z.real(); });
  } else {
    CastNumbers(call);
  }
}

void FromFloat32(const Call& call) {
  if (call.Output().dtype() == DataType::kFloat16) {
    MapElements<float, uint16_t>(call, FloatToFloat16);
  } else if (call.Output().dtype() == DataType::kFloat64) {
    MapElements<float, double>(call, std::identity());
  } else if (call.Output().dtype() == DataType::kComplex64) {
    MapElements<float, std::complex<float>>(call, std::identity());
  } else {
    CastNumbers(call);
  }
}

void CastReference(const NoAttributes& /*attributes*/, const Call& call) {
  const Operand& input = call.Input(0);
  const Result& output = call.Output();
  if (!kOtherFloats.contains(input.dtype()) && !kOtherFloats.contains(output.dtype())) {
    CastNumbers(call);
  } else if (input.dtype() == output.dtype()) {
    std::ranges::copy(input.bytes(), output.data);
  } else if (output.dtype() == DataType::kFloat32) {
    ToFloat32(call);
  } else {
    const TensorType type{DataType::kFloat32, input.shape()};
    const Result reals{&type, call.Scratch<std::byte>(type.byte_size()).data()};
    const Operand read{&type, reals.data};
    ToFloat32(call.With({&input, 1}, {&reals, 1}));
    FromFloat32(call.With({&read, 1}, {&output, 1}));
  }
}

void InferFakeQuant(const FakeQuant& grid, Inference& types) {
  if (grid.bits < 2 || grid.bits > 16) Fail("it has {} bits, but must have 2 to 16", grid.bits);
  if (grid.lowest >= grid.highest || !std::isfinite(grid.highest - grid.lowest)) {
    Fail("its range is {} to {}, but must be finite and not empty", grid.lowest, grid.highest);
  }
  InferUnary(types, DataType::kFloat32);
}

void FakeQuantReference(const FakeQuant& grid, const Call& call) {
  const float first_code = grid.narrow_range ? 1 : 0;
  const auto last_code = static_cast<float>((1 << grid.bits) - 1);
  const float scale = (grid.highest - grid.lowest) / (last_code - first_code);
  const float zero_code =
      std::round(std::clamp(first_code - grid.lowest / scale, first_code, last_code));
  const float lowest = (first_code - zero_code) * scale;
  const float highest = (last_code - zero_code) * scale;
  const float steps_per_unit = 1 / scale;
  MapElements<float>(call, [=](float x) {
    return std::round((std::clamp(x, lowest, highest) - lowest) * steps_per_unit) * scale + lowest;
  });
}

}  // namespace

Multiplier ScaleRatio(const TensorType& input, const TensorType& output) {
  return SplitMultiplier(double{input.quantization.scale()} / output.quantization.scale());
}

void ForEachScaledRun(const TensorType& type, FunctionRef<void(const ScaledRun&)> visit) {
  const Quantization& scales = type.quantization;
  const int64_t length =
      std::accumulate(type.shape.begin() + (scales.per_channel() ? scales.axis + 1 : 0),
                      type.shape.end(), int64_t{1}, std::multiplies<>());
  const int64_t count = type.shape.count();
  for (int64_t begin = 0; begin < count;) {
    for (int64_t channel = 0; channel < std::ssize(scales.scales); ++channel, begin += length) {
      visit({begin, begin + length, scales.scale(channel), scales.zero_point(channel)});
    }
  }
}

void Dequantize(const Operand& stored, std::span<float> reals) {
  Dispatch<kQuantized>(stored.dtype(), [&]<class T>() {
    const T* values = stored.values<T>().data();
    ForEachScaledRun(*stored.type, [&](const ScaledRun& run) {
      for (int64_t i = run.begin; i < run.end; ++i) {
        reals[i] = DequantizeValue(values[i], run.scale, run.zero_point);
      }
    });
  });
}

void QuantizeReals(std::span<const float> reals, const Result& stored, Rounding rounding) {
  const Bounds<int32_t> bounds = IntegerBounds(stored.dtype());
  Dispatch<kQuantized>(stored.dtype(), [&]<class T>() {
    T* values = stored.values<T>().data();
    ForEachScaledRun(*stored.type, [&](const ScaledRun& run) {
      for (int64_t i = run.begin; i < run.end; ++i) {
        values[i] =
            static_cast<T>(QuantizeValue(reals[i], run.scale, run.zero_point, bounds, rounding));
      }
    });
  });
}

constexpr OpDef kQuantize =
    DefineOp<NoAttributes, InferQuantize, QuantizeReference>(
        {.name = "QUANTIZE",
         .types = kQuantizable,
         .family = Family::kPointwise,
         .notes =
             "From float32, with one scale or one for each channel, or between integer types."})
        .With(Trait::kConverts, Trait::kReadsCodes);

constexpr OpDef kDequantize = DefineOp<NoAttributes, InferDequantize, DequantizeReference>(
                                  {.name = "DEQUANTIZE",
                                   .types = kDequantizable,
                                   .family = Family::kPointwise,
                                   .notes = "One scale, or one for each channel."})
                                  .With(Trait::kConverts, Trait::kReadsCodes);

constexpr OpDef kCast = DefineOp<NoAttributes, InferCast, CastReference>(
                            {.name = "CAST",
                             .types = kAnyType,
                             .family = Family::kPointwise,
                             .notes = "Floats round toward zero and saturate, and NaN gives 0. "
                                      "Integers wrap. A complex number gives its real part."})
                            .With(Trait::kReadsCodes, Trait::kCopiesIfAlike);

constexpr OpDef kFakeQuant =
    DefineOp<FakeQuant, InferFakeQuant, FakeQuantReference>(
        {.name = "FAKE_QUANT", .types = DataType::kFloat32, .family = Family::kPointwise})
        .With(Trait::kFakeQuantizes);

}  // namespace octavo::ops
