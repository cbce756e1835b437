#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "kernels/chain.h"
#include "runtime/compile/lowering.h"

namespace octavo {

// How a layer with real results leaves them to its chain, which scales them.
struct RawSums {
  // For each channel, or one for all.
  std::vector<float> factors;
  std::vector<float> bias;
  Bounds<float> bounds{};
  // The sums are too large for int32, and have been made floats.
  bool are_floats = false;
};

// Links as instructions for the chain kernel, at any sizes.
struct Chain {
  struct Place {
    enum class Kind : uint8_t {
      // The head's results.
      kOwn,
      kOperand,
      kResult,
      // One tile, for a value that is needed again.
      kSpare,
      // The chain's own `values`, over and over.
      kPattern,
    };

    Kind kind = Kind::kSpare;
    int64_t element_bytes = sizeof(float);
    ValueId id = kAbsent;
    // For an operand that may be broadcast: the value whose shape it takes.
    ValueId broadcast_to = kAbsent;
    std::vector<float> values;
  };

  // What the chain starts from, if it has a head.
  struct Head {
    ValueId id = kAbsent;
    const RawSums* sums = nullptr;
  };

  // `links` must include each DEQUANTIZE that they borrow. The chain stores `results`.
  Chain(const Lowering& lowering, const Head& head, std::span<const Node* const> links,
        std::span<const ValueId> results);

  std::vector<kernels::ChainInstruction> code;
  std::vector<Place> places;
  // A value with as many elements as the chain works on.
  ValueId extent = kAbsent;
};

}  // namespace octavo
