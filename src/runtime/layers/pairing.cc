#include "runtime/layers/pairing.h"

#include <algorithm>
#include <array>
#include <bit>

namespace octavo {
namespace {

using kernels::kPairingWindow;
using Conflicts = std::span<const uint16_t, kPairingWindow>;

constexpr unsigned kAll = (1U << kPairingWindow) - 1;

// Maximum matching by augmenting paths. Odd cycles are not contracted: a missed pair costs only
// one more step of the product. Sets of slots are bit masks.
class Matching {
 public:
  // It starts from the given neighbours, so that unused slots stay together.
  explicit Matching(Conflicts conflicts) : conflicts_(conflicts) {
    for (int slot = 0; slot < kPairingWindow; slot += 2) {
      singles_ |= (conflicts[slot] >> 1 & 1U << slot) * 3;
    }
    for (unsigned untried = singles_; untried != 0; untried &= (untried - 1) & singles_) {
      const int slot = std::countr_zero(untried);
      unvisited_ = kAll & ~(1U << slot);
      if (FindPartner(slot)) singles_ &= ~(1U << slot);
    }
  }

  unsigned singles() const { return singles_; }
  int partner(int slot) const { return partners_[slot]; }

 private:
  bool FindPartner(int slot) {
    const unsigned fitting = ~unsigned{conflicts_[slot]};
    if (const unsigned free = fitting & unvisited_ & singles_; free != 0) {
      singles_ ^= free & -free;
      return Join(slot, std::countr_zero(free));
    }
    while ((fitting & unvisited_) != 0) {
      const int taken = std::countr_zero(fitting & unvisited_);
      unvisited_ &= ~(1U << taken | 1U << partners_[taken]);
      if (FindPartner(partners_[taken])) return Join(slot, taken);
    }
    return false;
  }

  bool Join(int a, int b) {
    partners_[a] = b;
    partners_[b] = a;
    return true;
  }

  Conflicts conflicts_;
  std::array<uint8_t, kPairingWindow> partners_ = {1, 0, 3,  2,  5,  4,  7,  6,
                                                   9, 8, 11, 10, 13, 12, 15, 14};
  unsigned singles_ = 0;
  unsigned unvisited_ = 0;
};

}  // namespace

void PairWithoutConflicts(Conflicts conflicts, std::span<uint8_t, kPairingWindow> order) {
  const Matching matching(conflicts);
  // Room for the writes past the end that spare the second loop a branch.
  std::array<uint8_t, kPairingWindow + 2> slots{};
  size_t next = 0;
  for (unsigned left = matching.singles(); left != 0; left &= left - 1) {
    slots[next++] = std::countr_zero(left);
  }
  for (int slot = 0; slot < kPairingWindow; ++slot) {
    slots[next] = slot;
    slots[next + 1] = matching.partner(slot);
    next += 2 * (~matching.singles() >> slot & (matching.partner(slot) > slot ? 1 : 0));
  }
  std::copy_n(slots.begin(), kPairingWindow, order.begin());
}

}  // namespace octavo
