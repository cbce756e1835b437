#pragma once

#include <cstdint>
#include <initializer_list>
#include <string>
#include <type_traits>

#include "octavo/tensor.h"

namespace octavo {

// A set of element types. Its one member is public so that it can be a template argument.
struct TypeSet {
  uint32_t bits = 0;

  constexpr TypeSet() = default;
  constexpr TypeSet(DataType type) : bits(1U << static_cast<int>(type)) {}

  constexpr bool contains(DataType type) const { return (bits & TypeSet(type).bits) != 0; }
};

constexpr TypeSet operator|(TypeSet a, TypeSet b) {
  a.bits |= b.bits;
  return a;
}
constexpr TypeSet operator|(DataType a, DataType b) { return TypeSet(a) | TypeSet(b); }

inline constexpr TypeSet kEightBit = DataType::kInt8 | DataType::kUint8;
inline constexpr TypeSet kQuantized = kEightBit | DataType::kInt16;
inline constexpr TypeSet kFloatOrQuantized = kQuantized | DataType::kFloat32;
inline constexpr TypeSet kIndices = DataType::kInt32 | DataType::kInt64;
inline constexpr TypeSet kNumbers = kFloatOrQuantized | kIndices;
// These are only moved and converted.
inline constexpr TypeSet kOtherFloats =
    DataType::kFloat16 | DataType::kFloat64 | DataType::kComplex64;
inline constexpr TypeSet kAnyType = kNumbers | DataType::kBool | kOtherFloats;

// For example "float32, int8 or uint8".
std::string ToString(TypeSet types);

[[noreturn]] void FailOnType(DataType type, TypeSet supported);

// Calls `work.operator()<T>()` with the C++ type of `type`, compiling it only for `kTypes`:
//
//   Dispatch<kQuantized>(x.dtype(), [&]<class T>() { ... x.values<T>() ... });
template <TypeSet kTypes, class Work>
void Dispatch(DataType type, const Work& work) {
  const auto attempt = [&]<class T>(std::type_identity<T>) {
    if constexpr (kTypes.contains(kDataTypeOf<T>)) {
      if (type == kDataTypeOf<T>) {
        work.template operator()<T>();
        return true;
      }
    }
    return false;
  };
  const auto first_of = [&]<class... Ts>() { return (attempt(std::type_identity<Ts>()) || ...); };
  if (!first_of.template operator()<float, int8_t, uint8_t, int16_t, int32_t, int64_t, bool>()) {
    FailOnType(type, kTypes);
  }
}

}  // namespace octavo
