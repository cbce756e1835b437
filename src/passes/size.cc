#include "passes/size.h"

#include <algorithm>
#include <iterator>

namespace octavo {

std::optional<Size> Times(const Size& a, const Size& b) {
  constexpr size_t kMostUnknowns = 16;
  Size product;
  if (__builtin_mul_overflow(a.factor, b.factor, &product.factor) ||
      a.unknowns.size() + b.unknowns.size() > kMostUnknowns) {
    return std::nullopt;
  }
  if (product.factor != 0) {
    std::ranges::merge(a.unknowns, b.unknowns, std::back_inserter(product.unknowns));
  }
  return product;
}

std::optional<Size> Over(const Size& a, const Size& b) {
  if (b.factor <= 0 || a.factor % b.factor != 0 || !std::ranges::includes(a.unknowns, b.unknowns)) {
    return std::nullopt;
  }
  Size quotient{a.factor / b.factor};
  std::ranges::set_difference(a.unknowns, b.unknowns, std::back_inserter(quotient.unknowns));
  return quotient;
}

std::optional<Size> Plus(const Size& a, const Size& b) {
  if (a.is(0) || b.is(0)) return a.is(0) ? b : a;
  Size sum = a;
  if (a.unknowns != b.unknowns || __builtin_add_overflow(a.factor, b.factor, &sum.factor)) {
    return std::nullopt;
  }
  return sum.factor == 0 ? Size{0} : sum;
}

std::optional<Size> Product(const Sizes& sizes) {
  std::optional<Size> product = Size{1};
  for (const Size& size : sizes) {
    if (product) product = Times(*product, size);
  }
  return product;
}

Sizes FixedSizes(const Shape& shape) {
  Sizes sizes;
  for (const int64_t size : shape) sizes.push_back({size});
  return sizes;
}

std::optional<std::vector<int64_t>> FixedValues(const Sizes& sizes) {
  if (!std::ranges::all_of(sizes, &Size::is_fixed)) return std::nullopt;
  std::vector<int64_t> values(sizes.size());
  std::ranges::transform(sizes, values.begin(), &Size::factor);
  return values;
}

}  // namespace octavo
