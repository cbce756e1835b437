#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "octavo/tensor.h"

namespace octavo {

// An integer that may depend on open axes: a fixed factor times some unknowns. Two that compare
// equal are equal in every run.
struct Size {
  int64_t factor = 1;
  // Sorted, with repeats. Those numbered below zero may have negative values.
  std::vector<int> unknowns;

  bool is_fixed() const { return unknowns.empty(); }
  bool is(int64_t value) const { return is_fixed() && factor == value; }
  bool never_negative() const { return factor >= 0 && (is_fixed() || unknowns[0] > 0); }

  friend auto operator<=>(const Size&, const Size&) = default;
};

using Sizes = std::vector<Size>;

// Nothing if the result has no such form.
std::optional<Size> Times(const Size& a, const Size& b);
std::optional<Size> Over(const Size& a, const Size& b);
std::optional<Size> Plus(const Size& a, const Size& b);
std::optional<Size> Product(const Sizes& sizes);

Sizes FixedSizes(const Shape& shape);
// Nothing unless all are fixed.
std::optional<std::vector<int64_t>> FixedValues(const Sizes& sizes);

}  // namespace octavo
