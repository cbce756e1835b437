#include "runtime/layers/byte_panel.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <numeric>

#include "base/arithmetic.h"
#include "runtime/layers/pairing.h"

namespace octavo {
namespace {

constexpr int16_t kLargestWeight = 127;
// 255 * 128 is the last such multiple that fits 16 bits.
constexpr int16_t kLargestPair = 128;

// Measured on AVX2, in word steps.
constexpr double kStepCost = 1.45;
constexpr double kBlockCost = 1.0;

// Four channels at a time, since that divides every panel's width.
using Four = int16_t __attribute__((vector_size(8)));

Four LoadFour(const int16_t* source) {
  Four four;
  std::memcpy(&four, source, sizeof four);
  return four;
}

Four Limit(Four value, Four lowest, Four highest) {
  value = value < lowest ? lowest : value;
  return value > highest ? highest : value;
}

bool Any(Four four) { return __builtin_bit_cast(uint64_t, four) != 0; }

}  // namespace

BytePanel::BytePanel(const kernels::KernelSet& kernels, const Layer& layer, const DepthRuns& runs,
                     int64_t first, int64_t count, int64_t width)
    : depth_(kernels.product.byte_depth),
      pairs_saturate_(kernels.product.byte_products == kernels::ByteProducts::kUnsignedPairs),
      block_(pairs_saturate_ ? 4 * kernels.lanes : depth_),
      weights_(ReadPanel<int16_t>(layer, first, count, width, runs.length, block_)),
      sums_(width),
      slots_(weights_.slots()) {
  std::vector<uint32_t> sums(width);
  for (int64_t slot = 0; slot < weights_.slots(); ++slot) {
    const int16_t* values = weights_.slot(slot);
    for (int64_t c = 0; c < width; ++c) sums[c] += values[c];
  }
  std::ranges::copy(sums, sums_.begin());

  std::iota(slots_.begin(), slots_.end(), 0);
  if (pairs_saturate_) PairUp(runs);
  const std::vector<uint32_t> blocks = runs.StepOffsets(block_, 1);
  packed_.reserve(weights_.values.size());
  for (int64_t slot = 0; slot < weights_.slots(); slot += depth_) {
    const int64_t offset = panel_.blocks.empty() ? blocks[slot / block_] + slot % block_ : slot;
    AddStep({static_cast<uint32_t>(offset), &slots_[slot]});
  }
}

bool BytePanel::Conflict(uint32_t a, uint32_t b) const {
  Four past{};
  for (int64_t c = 0; c < weights_.width; c += 4) {
    const Four sum = LoadFour(weights_.slot(a) + c) + LoadFour(weights_.slot(b) + c);
    past |= (sum > kLargestPair) | (sum < -kLargestPair);
  }
  return Any(past);
}

// Shuffles, if that saves more steps than it costs.
void BytePanel::PairUp(const DepthRuns& runs) {
  const auto count_repeats = [&](const std::vector<uint32_t>& slots) {
    double repeats = 0;
    for (size_t i = 0; i < slots.size(); i += 4) {
      if (Conflict(slots[i], slots[i + 1]) || Conflict(slots[i + 2], slots[i + 3])) ++repeats;
    }
    return repeats;
  };
  const double shuffle_cost = kBlockCost * static_cast<double>(weights_.slots()) / block_;
  const double repeats = count_repeats(slots_);
  if (repeats * kStepCost <= shuffle_cost) return;

  std::vector<uint32_t> slots;
  std::vector<uint8_t> order;
  for (uint32_t window = 0; window < slots_.size(); window += kPairingWindow) {
    for (const uint8_t source :
         PairWithoutConflicts([&](int a, int b) { return Conflict(window + a, window + b); })) {
      order.push_back(source);
      slots.push_back(window + source);
    }
  }
  if ((repeats - count_repeats(slots)) * kStepCost <= shuffle_cost) return;
  slots_ = std::move(slots);
  panel_.order = std::move(order);
  panel_.blocks = runs.StepOffsets(block_, 1);
}

// Moves weights out of `weights_` and into steps, until none are left.
void BytePanel::AddStep(const Step& step) {
  const Four largest = Four{} + kLargestWeight;
  const Four largest_pair = pairs_saturate_ ? Four{} + kLargestPair : largest + largest;
  for (bool more = true; more;) {
    const size_t start = packed_.size();
    packed_.resize(start + weights_.width * depth_);
    Four taken{};
    Four left{};
    for (int64_t i = 0; i < depth_; i += 2) {
      int16_t* first = weights_.slot(step.slots[i]);
      int16_t* second = weights_.slot(step.slots[i + 1]);
      for (int64_t c = 0; c < weights_.width; c += 4) {
        const Four a = Limit(LoadFour(first + c), -largest, largest);
        const Four b = Limit(Limit(LoadFour(second + c), -largest, largest), -largest_pair - a,
                             largest_pair - a);
        const Four rest[2] = {LoadFour(first + c) - a, LoadFour(second + c) - b};
        std::memcpy(first + c, &rest[0], sizeof(Four));
        std::memcpy(second + c, &rest[1], sizeof(Four));
        taken |= a | b;
        left |= rest[0] | rest[1];
        const Four pairs = (a & 0xff) | b * 256;
        for (int lane = 0; lane < 4; ++lane) {
          const int16_t pair = pairs[lane];
          std::memcpy(&packed_[start + (c + lane) * depth_ + i], &pair, sizeof pair);
        }
      }
    }
    more = Any(left);
    if (Any(taken)) {
      panel_.steps.push_back(step.offset);
    } else {
      packed_.resize(start);
    }
  }
}

double BytePanel::cost() const {
  return kStepCost * static_cast<double>(panel_.steps.size()) +
         kBlockCost * static_cast<double>(panel_.blocks.size());
}

PackedPanel BytePanel::Pack(const Lowering& lowering) && {
  panel_.weights = lowering.Allocate(packed_.size());
  std::ranges::copy(packed_, panel_.weights.as<int8_t>());
  return std::move(panel_);
}

}  // namespace octavo
