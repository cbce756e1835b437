#include "ops/signal/random.h"

#include <algorithm>
#include <cmath>

#include "numerics/functions.h"

namespace octavo::ops {
namespace {

void InferRandom(const RandomNumbers& /*attributes*/, Inference& types) {
  types.State(1, "generator", {0, DataType::kInt64});
  types.SetOutput(0, DataType::kFloat32, types.Integers(0, "shape"));
}

void RandomReference(const RandomNumbers& random, const Call& call) {
  constexpr int64_t kModulus = INT32_MAX;
  constexpr int64_t kMultiplier = 16807;
  int64_t& state = call.State(1).values<int64_t>()[0];
  if (state == 0) state = std::max<int64_t>(random.seed % kModulus, 1);
  const auto uniform = [&] {
    state = state * kMultiplier % kModulus;
    return std::min(static_cast<float>(state - 1) / static_cast<float>(kModulus - 1),
                    0x1.fffffep-1F);
  };
  const std::span<float> numbers = call.Output().values<float>();
  if (!random.normal) {
    std::ranges::generate(numbers, uniform);
    return;
  }
  for (size_t next = 0; next < numbers.size();) {
    const float x = 2 * uniform() - 1;
    const float y = 2 * uniform() - 1;
    const float square = x * x + y * y;
    if (square > 1 || square == 0) continue;
    const float factor = std::sqrt(-2 * lanes::Log(square) / square);
    numbers[next++] = y * factor;
    if (next < numbers.size()) numbers[next++] = x * factor;
  }
}

}  // namespace

constexpr OpDef kRandom = DefineOp<RandomNumbers, InferRandom, RandomReference>(
    {.name = "RANDOM", .types = kIndices, .planning_operands = Operands(0)});

}  // namespace octavo::ops
