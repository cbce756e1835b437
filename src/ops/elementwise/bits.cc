#include "ops/elementwise/bits.h"

#include <functional>

#include "ops/elementwise/elementwise.h"

namespace octavo::ops {
namespace {

constexpr TypeSet kBitTypes = kQuantized | kIndices;

void InferBits(const NoAttributes& /*attributes*/, Inference& types) {
  InferBinary(types, {.types = kBitTypes});
}

template <class Function>
void BitsReference(const NoAttributes& /*attributes*/, const Call& call) {
  Dispatch<kBitTypes>(call.Input(0).dtype(),
                      [&]<class T>() { CombineElements<T>(call, Function()); });
}

template <class Function>
constexpr OpDef DefineBits(std::string_view name) {
  return DefineOp<NoAttributes, InferBits, BitsReference<Function>>(
      {.name = name, .types = kBitTypes, .family = Family::kElementwise});
}

}  // namespace

constexpr OpDef kBitwiseAnd = DefineBits<std::bit_and<>>("BITWISE_AND");
constexpr OpDef kBitwiseOr = DefineBits<std::bit_or<>>("BITWISE_OR");
constexpr OpDef kBitwiseXor = DefineBits<std::bit_xor<>>("BITWISE_XOR");

}  // namespace octavo::ops
