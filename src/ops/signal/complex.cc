#include "ops/signal/complex.h"

#include <algorithm>
#include <cmath>
#include <complex>

namespace octavo::ops {
namespace {

void InferOfComplex(const NoAttributes& /*attributes*/, Inference& types) {
  types.Input(0, "input", {.types = DataType::kComplex64});
  types.SetOutputLikeInput(DataType::kFloat32);
}

template <class Function>
void ComplexReference(const NoAttributes& /*attributes*/, const Call& call) {
  std::ranges::transform(
      call.Input(0).values<std::complex<float>>(), call.Output().values<float>().begin(),
      [](std::complex<float> z) { return static_cast<float>(Function()(z.real(), z.imag())); });
}

template <class Function>
constexpr OpDef DefineOfComplex(std::string_view name, Function /*function*/) {
  return DefineOp<NoAttributes, InferOfComplex, ComplexReference<Function>>(
      {.name = name, .types = DataType::kComplex64, .family = Family::kPointwise});
}

}  // namespace

constexpr OpDef kRealPart = DefineOfComplex("REAL", [](float x, float /*y*/) { return x; });
constexpr OpDef kImaginaryPart = DefineOfComplex("IMAG", [](float /*x*/, float y) { return y; });
constexpr OpDef kComplexAbs =
    DefineOfComplex("COMPLEX_ABS", [](double x, double y) { return std::sqrt(x * x + y * y); });

}  // namespace octavo::ops
