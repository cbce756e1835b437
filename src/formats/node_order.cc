#include "formats/node_order.h"

#include <cstdint>

#include "base/error.h"

namespace octavo {

std::vector<size_t> OrderNodes(size_t count, FunctionRef<std::span<const size_t>(size_t)> sources,
                               FunctionRef<void(size_t, FunctionRef<void()>)> at_node) {
  enum class State : uint8_t { kNew, kOnPath, kDone };
  std::vector<State> states(count);
  std::vector<size_t> sources_seen(count);
  std::vector<size_t> order;
  std::vector<size_t> path;
  const auto enter = [&](size_t index) {
    if (states[index] == State::kOnPath) {
      at_node(index, [] { Fail("it depends on its own result, and cycles are unsupported"); });
    }
    if (states[index] == State::kDone) return;
    states[index] = State::kOnPath;
    path.push_back(index);
  };
  for (size_t root = 0; root < count; ++root) {
    enter(root);
    while (!path.empty()) {
      const size_t index = path.back();
      if (sources_seen[index] < sources(index).size()) {
        enter(sources(index)[sources_seen[index]++]);
        continue;
      }
      states[index] = State::kDone;
      order.push_back(index);
      path.pop_back();
    }
  }
  return order;
}

}  // namespace octavo
