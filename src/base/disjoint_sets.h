#pragma once

#include <cstddef>
#include <numeric>
#include <vector>

namespace octavo {

// The numbers below a count, each at first in a set of its own.
class DisjointSets {
 public:
  explicit DisjointSets(size_t count) : parents_(count) {
    std::iota(parents_.begin(), parents_.end(), 0);
  }

  // The member that stands for its set.
  size_t Root(size_t member) {
    while (parents_[member] != member) member = parents_[member] = parents_[parents_[member]];
    return member;
  }
  // The root of `into` stays one.
  void Join(size_t member, size_t into) { parents_[Root(member)] = Root(into); }

 private:
  std::vector<size_t> parents_;
};

}  // namespace octavo
