#include "runtime/layers/pairing.h"

#include <algorithm>

namespace octavo {
namespace {

constexpr int kSingle = -1;

// Maximum matching by augmenting paths. Odd cycles are not contracted: a missed pair costs only
// one more step of the product.
class Matching {
 public:
  explicit Matching(FunctionRef<bool(int, int)> conflict) : conflict_(conflict) {
    for (int item = 0; item < kPairingWindow; item += 2) {
      const bool fits = Fits(item, item + 1);
      partner_[item] = fits ? item + 1 : kSingle;
      partner_[item + 1] = fits ? item : kSingle;
    }
    for (int item = 0; item < kPairingWindow; ++item) {
      visited_ = 1U << item;
      if (partner_[item] == kSingle) FindPartner(item);
    }
  }

  int partner(int item) const { return partner_[item]; }

 private:
  bool Fits(int a, int b) {
    if ((known_[a] >> b & 1) == 0) {
      const unsigned fits = conflict_(a, b) ? 0 : 1;
      known_[a] |= 1U << b;
      known_[b] |= 1U << a;
      fitting_[a] |= fits << b;
      fitting_[b] |= fits << a;
    }
    return (fitting_[a] >> b & 1) != 0;
  }

  bool FindPartner(int item) {
    for (const bool displace : {false, true}) {
      for (int other = 0; other < kPairingWindow; ++other) {
        const int displaced = partner_[other];
        if ((visited_ >> other & 1) != 0 || (displaced != kSingle) != displace) continue;
        if (!Fits(item, other)) continue;
        if (displace) {
          visited_ |= 1U << other | 1U << displaced;
          if (!FindPartner(displaced)) continue;
        }
        partner_[item] = other;
        partner_[other] = item;
        return true;
      }
    }
    return false;
  }

  FunctionRef<bool(int, int)> conflict_;
  std::array<int, kPairingWindow> partner_{};
  std::array<unsigned, kPairingWindow> known_{};
  std::array<unsigned, kPairingWindow> fitting_{};
  unsigned visited_ = 0;
};

}  // namespace

Pairing PairWithoutConflicts(FunctionRef<bool(int, int)> conflict) {
  const Matching matching(conflict);
  Pairing order{};
  size_t next = 0;
  for (int item = 0; item < kPairingWindow; ++item) {
    if (matching.partner(item) == kSingle) order[next++] = item;
  }
  for (int item = 0; item < kPairingWindow; ++item) {
    if (matching.partner(item) > item) {
      order[next++] = item;
      order[next++] = matching.partner(item);
    }
  }
  return order;
}

}  // namespace octavo
