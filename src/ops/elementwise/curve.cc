#include "ops/elementwise/curve.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "numerics/functions.h"
#include "numerics/interpolated_table.h"
#include "numerics/sigmoid_table.h"
#include "numerics/transcendental.h"
#include "ops/elementwise/elementwise.h"

namespace octavo::ops {
namespace {

using Curve = FunctionRef<float(float)>;

constexpr TypeSet kFloatOrSigned = DataType::kFloat32 | DataType::kInt8 | DataType::kInt16;

// The real values of a quantized tensor's lowest and highest stored values.
Bounds<float> RealRange(const TensorType& type) {
  const auto real = [&](int32_t stored) {
    return DequantizeValue(stored, type.quantization.scale(), type.quantization.zero_point());
  };
  return {real(IntegerBounds(type.dtype).lowest), real(IntegerBounds(type.dtype).highest)};
}

void EvaluateQuantized(const Call& call, Curve curve) {
  const UnaryTypes types = TypesOfUnary(call);
  if (types.input.dtype == DataType::kInt16) {
    const Bounds<float> results = RealRange(types.output);
    MapElements<int16_t>(
        call, InterpolatedTable(curve, RealRange(types.input), results.highest - results.lowest));
    return;
  }
  const float input_scale = types.input.quantization.scale();
  const float steps_per_unit = 1 / types.output.quantization.scale();
  MapSteps(call, [&](int32_t x) {
    const float steps = curve(input_scale * static_cast<float>(x)) * steps_per_unit;
    return QuantizeValue(steps, 1, 0, IntegerBounds(DataType::kInt32));
  });
}

// TensorFlow Lite fills its tables from the C library, so the `quantized` curve must too.
template <class Function>
void Evaluate(const Call& call, const Function& real, Curve quantized) {
  if (TypesOfUnary(call).quantized()) {
    EvaluateQuantized(call, quantized);
  } else {
    MapElements<float>(call, real);
  }
}

template <class Attributes, TypeSet kTypes>
void InferCurve(const Attributes& /*attributes*/, Inference& types) {
  InferUnary(types, kTypes);
  types.Input(0, "input", {.symmetric_int16 = true});
  types.Declared(0, {.symmetric_int16 = true});
}

void InferSigmoid(const NoAttributes& attributes, Inference& types) {
  InferCurve<NoAttributes, kFloatOrQuantized>(attributes, types);
  if (types.Declared().dtype == DataType::kInt16) RequireFixedScale(types.Declared(), 0x1p-15F, 0);
}

// From int16 steps to the units of the sigmoid table. Scales near 2^-12, up to 2^`coarsest`, count
// as exact powers of two.
void MapSigmoid(const Call& call, int coarsest, int16_t (*sigmoid)(int64_t)) {
  const float scale = call.Input(0).quantization().scale();
  const std::optional<int> power = NearPowerOfTwo(scale);
  int64_t multiplier = 0;
  int shift = 0;
  if (power && *power >= -12 && *power <= coarsest) {
    multiplier = kSigmoidUnit >> -*power;
  } else {
    double units = double{scale} * kSigmoidUnit;
    for (; units <= INT16_MAX / 2.0 && shift <= 30; units *= 2) ++shift;
    multiplier = static_cast<int64_t>(std::min<double>(units, INT32_MAX));
  }
  const int64_t half = (int64_t{1} << shift) / 2;
  MapElements<int16_t>(call, [=](int16_t x) { return sigmoid((x * multiplier + half) >> shift); });
}

void LogisticReference(const NoAttributes& /*attributes*/, const Call& call) {
  if (call.Input(0).dtype() == DataType::kInt16) {
    MapSigmoid(call, -12, TableLogistic);
  } else {
    Evaluate(
        call, [](float x) { return lanes::Logistic(x); },
        [](float x) { return 1 / (1 + std::exp(-x)); });
  }
}

void TanhReference(const NoAttributes& /*attributes*/, const Call& call) {
  if (call.Input(0).dtype() == DataType::kInt16) {
    MapSigmoid(call, -11, TableTanh);
  } else {
    Evaluate(
        call, [](float x) { return lanes::Tanh(x); }, [](float x) { return std::tanh(x); });
  }
}

void EluReference(const NoAttributes& /*attributes*/, const Call& call) {
  Evaluate(
      call, [](float x) { return lanes::Elu(x); },
      [](float x) { return x < 0 ? std::expm1(x) : x; });
}

void ExpReference(const NoAttributes& /*attributes*/, const Call& call) {
  Evaluate(
      call, [](float x) { return lanes::Exp(x); }, [](float x) { return std::exp(x); });
}

void ErfReference(const NoAttributes& /*attributes*/, const Call& call) {
  MapElements<float>(call, [](float x) { return lanes::Erf(x); });
}

void SoftplusReference(const NoAttributes& /*attributes*/, const Call& call) {
  MapElements<float>(call, [](float x) { return lanes::Softplus(x); });
}

void GeluReference(const Gelu& gelu, const Call& call) {
  constexpr auto kSqrtHalf = static_cast<float>(1 / std::numbers::sqrt2);
  constexpr auto kSqrtTwoOverPi =
      static_cast<float>(std::numbers::sqrt2 * std::numbers::inv_sqrtpi);
  const bool approximate = gelu.approximate;
  const auto real = [=](float x) { return approximate ? lanes::TanhGelu(x) : lanes::Gelu(x); };
  Evaluate(call, real, [=](float x) {
    return 0.5F * x *
           (approximate ? 1 + std::tanh(kSqrtTwoOverPi * (x + 0.044715F * x * x * x))
                        : std::erfc(-x * kSqrtHalf));
  });
}

void LogReference(const NoAttributes& /*attributes*/, const Call& call) {
  const UnaryTypes types = TypesOfUnary(call);
  if (!types.quantized()) {
    MapElements<float>(call, [](float x) { return lanes::Log(x); });
    return;
  }
  const float lowest = RealRange(types.output).lowest;
  EvaluateQuantized(call, [=](float x) { return x > 0 ? std::log(x) : lowest; });
}

void SqrtReference(const NoAttributes& /*attributes*/, const Call& call) {
  const UnaryTypes types = TypesOfUnary(call);
  if (!types.quantized()) {
    MapElements<float>(call, [](float x) { return std::sqrt(x); });
    return;
  }
  MapSteps(call, [&](int32_t x) {
    const float root = std::sqrt(types.input.quantization.scale() * static_cast<float>(x));
    return QuantizeValue(std::trunc(root / types.output.quantization.scale()), 1, 0,
                         IntegerBounds(DataType::kInt32));
  });
}

Multiplier ScaleRsqrt(const TensorType& input, const TensorType& output) {
  return SplitMultiplier(1.0 /
                         (std::sqrt(input.quantization.scale()) * output.quantization.scale()));
}

void InferRsqrt(const NoAttributes& attributes, Inference& types) {
  InferCurve<NoAttributes, kFloatOrSigned>(attributes, types);
  const TensorType& input = types.Input(0, "input");
  if (input.dtype == DataType::kInt8) ScaleRsqrt(input, types.Declared());
}

void RsqrtReference(const NoAttributes& /*attributes*/, const Call& call) {
  const UnaryTypes types = TypesOfUnary(call);
  if (types.input.dtype == DataType::kFloat32) {
    MapElements<float>(call, [](float x) { return 1 / std::sqrt(x); });
  } else if (types.input.dtype == DataType::kInt16) {
    const float highest = RealRange(types.output).highest;
    EvaluateQuantized(call, [=](float x) { return x > 0 ? 1 / std::sqrt(x) : highest; });
  } else {
    constexpr int kFractionBits = 20;
    const Multiplier scale = ScaleRsqrt(types.input, types.output);
    MapSteps(call, [&](int32_t x) {
      if (x <= 0) return INT32_MAX;
      const Multiplier root = FixedInverseSqrt(x);
      return Rescale(Rescale(1, {root.mantissa, root.exponent + kFractionBits}),
                     {scale.mantissa, scale.exponent - kFractionBits});
    });
  }
}

template <class Attributes, TypeSet kTypes, void (*kReference)(const Attributes&, const Call&),
          void (*kInfer)(const Attributes&, Inference&) = InferCurve<Attributes, kTypes>>
constexpr OpDef DefineCurve(std::string_view name, ScaleRule scales = ScaleRule::kCalibrated,
                            std::string_view notes = "") {
  return DefineOp<Attributes, kInfer, kReference>({.name = name,
                                                   .types = kTypes,
                                                   .scales = scales,
                                                   .family = Family::kPointwise,
                                                   .notes = notes});
}

}  // namespace

constexpr OpDef kLogistic =
    DefineCurve<NoAttributes, kFloatOrQuantized, LogisticReference, InferSigmoid>(
        "LOGISTIC", ScaleRule::kUnitInterval)
        .With(Trait::kExponentiates);
constexpr OpDef kTanh = DefineCurve<NoAttributes, kFloatOrQuantized, TanhReference, InferSigmoid>(
                            "TANH", ScaleRule::kSignedUnit)
                            .With(Trait::kExponentiates);
constexpr OpDef kElu = DefineCurve<NoAttributes, kFloatOrEightBit, EluReference>("ELU");
constexpr OpDef kGelu =
    DefineCurve<Gelu, kFloatOrQuantized, GeluReference>("GELU").With(Trait::kSelfGated);
constexpr OpDef kErf =
    DefineCurve<NoAttributes, DataType::kFloat32, ErfReference>("ERF", ScaleRule::kFloatOnly);
constexpr OpDef kSoftplus = DefineCurve<NoAttributes, DataType::kFloat32, SoftplusReference>(
    "SOFTPLUS", ScaleRule::kFloatOnly);
constexpr OpDef kExp = DefineCurve<NoAttributes, kFloatOrSigned, ExpReference>("EXP");
constexpr OpDef kLog =
    DefineCurve<NoAttributes, kFloatOrSigned, LogReference>(
        "LOG", ScaleRule::kCalibrated, "A quantized input of zero or less gives the lowest value.")
        .With(Trait::kSteepNearZero);
constexpr OpDef kSqrt = DefineCurve<NoAttributes, kFloatOrSigned, SqrtReference>(
    "SQRT", ScaleRule::kFloatOnly,
    "The quantized forms round down, and give 0 for a negative input.");
constexpr OpDef kRsqrt = DefineCurve<NoAttributes, kFloatOrSigned, RsqrtReference, InferRsqrt>(
                             "RSQRT", ScaleRule::kCalibrated,
                             "A quantized input of zero or less gives the highest value.")
                             .With(Trait::kSteepNearZero);

}  // namespace octavo::ops
