#include <algorithm>
#include <array>
#include <numeric>
#include <optional>
#include <vector>

#include "base/error.h"
#include "gradients/rules/rules.h"
#include "ops/elementwise/conversion.h"
#include "ops/elementwise/logic.h"
#include "ops/layers/resize.h"
#include "ops/movement/concatenation.h"
#include "ops/movement/gather.h"
#include "ops/movement/pad.h"
#include "ops/movement/repeat.h"
#include "ops/movement/reshape.h"
#include "ops/movement/slice.h"
#include "ops/movement/space_batch.h"
#include "ops/movement/split.h"
#include "ops/movement/transpose.h"

namespace octavo::gradients {
namespace {

// Consecutive elements that an operator copies from an operand to a result.
struct MovedRun {
  uint32_t operand;
  uint32_t result;
  uint32_t from;
  uint32_t to;
  uint32_t length;
};

// Finds where each element of the results comes from, by running the reference on operands whose
// elements are serial numbers. So one rule serves every operator that only moves values.
std::vector<MovedRun> TraceMoves(const Site& site, std::vector<Operand> operands) {
  // As bits, these are the normal floats, which any copy keeps. Padding has a lower number.
  constexpr uint32_t kFirstNumber = 0x00800000;
  constexpr uint32_t kEndOfNumbers = 0x7f800000;
  std::vector<std::vector<uint32_t>> numbers(operands.size());
  std::vector<uint32_t> firsts = {kFirstNumber};
  for (size_t slot = 0; slot < operands.size(); ++slot) {
    Operand& operand = operands[slot];
    if (operand.type != nullptr && operand.dtype() == DataType::kFloat32) {
      if (operand.shape().count() > kEndOfNumbers - firsts.back()) Fail("it is too large to train");
      numbers[slot].resize(operand.shape().count());
      std::iota(numbers[slot].begin(), numbers[slot].end(), firsts.back());
      operand.data = reinterpret_cast<const std::byte*>(numbers[slot].data());
    }
    firsts.push_back(firsts.back() + numbers[slot].size());
  }

  std::vector<std::vector<uint32_t>> moved;
  std::vector<Result> results;
  for (const ValueId id : site.node.outputs) {
    const TensorType& type = site.graph.values[id].type;
    results.push_back(
        {&type, reinterpret_cast<std::byte*>(moved.emplace_back(type.shape.count()).data())});
  }
  ScratchPool scratch(UINT64_MAX);
  site.node.op->reference(site.node, Call(operands, results, scratch));

  std::vector<MovedRun> runs;
  for (uint32_t result = 0; result < moved.size(); ++result) {
    const std::vector<uint32_t>& found = moved[result];
    for (uint32_t to = 0, length = 1; to < found.size(); to += length, length = 1) {
      if (found[to] < kFirstNumber) continue;
      const uint32_t operand = std::ranges::upper_bound(firsts, found[to]) - firsts.begin() - 1;
      const uint32_t longest =
          std::min<uint32_t>(found.size() - to, firsts[operand + 1] - found[to]);
      while (length < longest && found[to + length] == found[to] + length) ++length;
      runs.push_back({operand, result, found[to] - firsts[operand], to, length});
    }
  }
  return runs;
}

class Moving : public Operation {
 public:
  explicit Moving(const Site& site) : Operation(site), site_(site) {
    std::vector<Operand> operands(site.node.inputs.size());
    for (size_t slot = 0; slot < operands.size(); ++slot) {
      if (!site.node.has_input(slot)) continue;
      const Value& value = site.input(slot);
      // Indices or a condition that differ from step to step.
      if (value.type.dtype != DataType::kFloat32 && !value.data) return;
      operands[slot] = {&value.type, value.data ? value.data->data() : nullptr};
    }
    fixed_runs_ = TraceMoves(site, operands);
  }

  void Backward(const Frame& frame) const override {
    if (fixed_runs_) return PassBack(*fixed_runs_, frame);
    const Operand* operands = &frame.Input(0);
    PassBack(TraceMoves(site_, {operands, operands + frame.input_count()}), frame);
  }

 private:
  void PassBack(const std::vector<MovedRun>& runs, const Frame& frame) const {
    for (const MovedRun& run : runs) {
      const float* gradient = frame.OutGradient(run.result);
      float* sums = frame.InGradient(run.operand);
      if (gradient == nullptr || sums == nullptr) continue;
      if (run.length == 1) {
        sums[run.from] += gradient[run.to];
      } else {
        training().add_multiple(1, gradient + run.to, run.length, sums + run.from);
      }
    }
  }

  Site site_;
  std::optional<std::vector<MovedRun>> fixed_runs_;
};

// From anything but float32, a cast has no operand to trace.
std::unique_ptr<Operation> MakeCast(const Site& site) {
  return site.input(0).type.dtype == DataType::kFloat32 ? Make<Moving>(site)
                                                        : Make<Operation>(site);
}

constexpr std::array kMovementRules = {
    Rule{&ops::kReshape, Make<Moving>},
    Rule{&ops::kSqueeze, Make<Moving>},
    Rule{&ops::kExpandDims, Make<Moving>},
    Rule{&ops::kTranspose, Make<Moving>},
    Rule{&ops::kConcatenation, Make<Moving>},
    Rule{&ops::kPack, Make<Moving>},
    Rule{&ops::kSplit, Make<Moving>},
    Rule{&ops::kSplitV, Make<Moving>},
    Rule{&ops::kUnpack, Make<Moving>},
    Rule{&ops::kSlice, Make<Moving>},
    Rule{&ops::kStridedSlice, Make<Moving>},
    Rule{&ops::kReverseV2, Make<Moving>},
    Rule{&ops::kGather, Make<Moving>},
    Rule{&ops::kGatherNd, Make<Moving>},
    Rule{&ops::kEmbeddingLookup, Make<Moving>},
    Rule{&ops::kPad, Make<Moving>},
    Rule{&ops::kPadV2, Make<Moving>},
    Rule{&ops::kMirrorPad, Make<Moving>},
    Rule{&ops::kTile, Make<Moving>},
    Rule{&ops::kBroadcastTo, Make<Moving>},
    Rule{&ops::kSelect, Make<Moving>},
    Rule{&ops::kSelectV2, Make<Moving>},
    Rule{&ops::kSpaceToDepth, Make<Moving>},
    Rule{&ops::kDepthToSpace, Make<Moving>},
    Rule{&ops::kSpaceToBatchNd, Make<Moving>},
    Rule{&ops::kBatchToSpaceNd, Make<Moving>},
    Rule{&ops::kResizeNearest, Make<Moving>},
    Rule{&ops::kCast, MakeCast},
};

}  // namespace

std::span<const Rule> MovementRules() { return kMovementRules; }

}  // namespace octavo::gradients
