#pragma once

#include <type_traits>

namespace octavo {

// Applies `Operation`, such as std::plus<>, so that int32 and int64 wrap on overflow.
template <class Operation, class T>
constexpr T Wrapping(T a, T b) {
  if constexpr (std::is_integral_v<T>) {
    static_assert(sizeof(T) >= sizeof(int), "narrower types would be promoted to a signed one");
    using Unsigned = std::make_unsigned_t<T>;
    return static_cast<T>(Operation()(static_cast<Unsigned>(a), static_cast<Unsigned>(b)));
  } else {
    return Operation()(a, b);
  }
}

}  // namespace octavo
