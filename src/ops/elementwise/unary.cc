#include "ops/elementwise/unary.h"

#include <cmath>
#include <functional>

#include "numerics/angles.h"
#include "numerics/wrapping.h"
#include "ops/elementwise/elementwise.h"

namespace octavo::ops {
namespace {

template <TypeSet kTypes>
void Infer(const NoAttributes& /*attributes*/, Inference& types) {
  InferUnary(types, kTypes);
}

template <TypeSet kTypes, class Function>
void Reference(const NoAttributes& /*attributes*/, const Call& call) {
  Dispatch<kTypes>(call.Input(0).dtype(), [&]<class T>() { MapElements<T>(call, Function()); });
}

struct Negate {
  template <class T>
  T operator()(T x) const {
    return Wrapping<std::multiplies<>>(x, T{-1});
  }
};

void InferNeg(const NoAttributes& /*attributes*/, Inference& types) {
  InferUnary(types, kUnquantizedNumbers);
  types.CombineElements([](const Sizes& operand) { return 0 - operand[0]; });
}

// The function is a lambda without captures, so its type is all that is needed.
template <TypeSet kTypes = DataType::kFloat32, class Function>
constexpr OpDef Define(std::string_view name, Function /*function*/, std::string_view notes = "") {
  return DefineOp<NoAttributes, Infer<kTypes>, Reference<kTypes, Function>>(
      {.name = name, .types = kTypes, .family = Family::kPointwise, .notes = notes});
}

}  // namespace

constexpr OpDef kNeg = DefineOp<NoAttributes, InferNeg, Reference<kUnquantizedNumbers, Negate>>(
    {.name = "NEG", .types = kUnquantizedNumbers, .family = Family::kPointwise});
constexpr OpDef kSign = Define<kUnquantizedNumbers>(
    "SIGN", []<class T>(T x) { return std::isnan(x) ? x : static_cast<T>((x > 0) - (x < 0)); });
constexpr OpDef kSquare =
    Define<kUnquantizedNumbers>("SQUARE", [](auto x) { return Wrapping<std::multiplies<>>(x, x); });
constexpr OpDef kSin = Define("SIN", [](float x) { return Sin(x); });
constexpr OpDef kCos = Define("COS", [](float x) { return Cos(x); });
extern constexpr OpDef kAcos = Define("ACOS", [](double x) { return Acos(x); });
constexpr OpDef kFloor = Define("FLOOR", [](float x) { return std::floor(x); });
constexpr OpDef kCeil = Define("CEIL", [](float x) { return std::ceil(x); });
constexpr OpDef kRound = Define(
    "ROUND", [](float x) { return std::nearbyint(x); }, "Halves go to the even number.");

}  // namespace octavo::ops
