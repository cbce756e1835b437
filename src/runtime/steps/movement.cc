// Movement of single elements over short distances, as in a channel shuffle or between planes of
// colour and pixels. The references copy those one by one; here it is byte shuffles.

#include "ops/movement/movement.h"

#include <algorithm>
#include <numeric>
#include <optional>
#include <vector>

#include "base/arithmetic.h"
#include "ops/movement/gather.h"
#include "runtime/steps/parallel.h"
#include "runtime/steps/steps.h"

namespace octavo {
namespace {

using kernels::BytePick;
using kernels::kPickedBytes;

// Tensors as `outer` pairs of slabs, in which rows of elements move alike.
struct Motion {
  int64_t outer = 1;
  int64_t rows = 0;
  int64_t element_bytes = 0;
  // These four count elements.
  int64_t input_slab = 0;
  int64_t output_slab = 0;
  int64_t input_stride = 0;
  int64_t output_stride = 0;
  // The elements of row 0, as {target, source}.
  std::vector<std::pair<int64_t, int64_t>> moves;
};

// The picks for so many rows together. Each lies within the bytes that those rows touch. Nothing if
// some block would need too many parts.
std::optional<std::vector<BytePick>> FindPicks(const Motion& motion, int64_t together) {
  std::vector<std::pair<int64_t, int64_t>> bytes;
  for (int64_t row = 0; row < together; ++row) {
    for (const auto& [target, source] : motion.moves) {
      for (int64_t i = 0; i < motion.element_bytes; ++i) {
        bytes.emplace_back((target + row * motion.output_stride) * motion.element_bytes + i,
                           (source + row * motion.input_stride) * motion.element_bytes + i);
      }
    }
  }
  std::ranges::sort(bytes);
  const auto source_of = &std::pair<int64_t, int64_t>::second;
  const int64_t last_part = std::ranges::max(bytes, {}, source_of).second + 1 - kPickedBytes;
  if (last_part < 0 || std::ssize(bytes) < kPickedBytes) return std::nullopt;

  std::vector<BytePick> picks;
  for (int64_t next = 0; next < std::ssize(bytes); next += kPickedBytes) {
    const auto block = bytes.begin() + std::min(next, std::ssize(bytes) - kPickedBytes);
    if (block[kPickedBytes - 1].first - block->first != kPickedBytes - 1) return std::nullopt;
    BytePick& pick = picks.emplace_back(BytePick{.output_offset = block->first});
    std::vector sorted(block, block + kPickedBytes);
    std::ranges::sort(sorted, {}, source_of);
    for (const auto& [target, source] : sorted) {
      if (pick.part_count == 0 || source >= pick.part_offsets[pick.part_count - 1] + kPickedBytes) {
        if (pick.part_count == kernels::kMostPickedParts) return std::nullopt;
        std::ranges::fill(pick.places[pick.part_count], 0x80);
        pick.part_offsets[pick.part_count++] = std::min(source, last_part);
      }
      const int64_t part = pick.part_count - 1;
      pick.places[part][target - pick.output_offset] = source - pick.part_offsets[part];
    }
  }
  return picks;
}

std::unique_ptr<Task> MakePickTask(const Workspace& workspace, const Node& node,
                                   const Motion& motion) {
  // Finding the picks must take less time than they save.
  constexpr int64_t kFewestRows = 64;
  constexpr int64_t kBytesAtOnce = 8 << 10;
  if (motion.rows < kFewestRows) return nullptr;
  const int64_t size = motion.element_bytes;
  const int64_t narrowest = std::min(motion.input_stride, motion.output_stride) * size;
  const int64_t together =
      narrowest >= kPickedBytes ? 1 : kPickedBytes / std::gcd(narrowest, kPickedBytes);
  std::optional<std::vector<BytePick>> found = FindPicks(motion, together);
  if (!found) return nullptr;

  // A unit is some groups of rows. The slab's last group overlaps the one before it.
  const int64_t groups = motion.rows / together;
  const int64_t at_once = std::max<int64_t>(kBytesAtOnce / std::ssize(*found) / kPickedBytes, 8);
  const int64_t per_slab = CeilDiv(groups, at_once);
  const Units units{motion.outer * per_slab,
                    static_cast<double>(motion.outer * motion.output_slab * size) / 8};
  return MakeParallelTask(
      workspace, node, "shuffle", units,
      [=, picks = std::move(*found),
       &kernels = workspace.kernels().movement](const Portion& portion) {
        for (int64_t unit = portion.begin; unit < portion.end; ++unit) {
          const auto move = [&](int64_t row, int64_t count) {
            const int64_t from = unit / per_slab * motion.input_slab + row * motion.input_stride;
            const int64_t to = unit / per_slab * motion.output_slab + row * motion.output_stride;
            for (const BytePick& pick : picks) {
              kernels.pick(pick, portion.input + from * size, together * motion.input_stride * size,
                           count, portion.output + to * size,
                           together * motion.output_stride * size);
            }
          };
          const int64_t first = unit % per_slab * at_once;
          move(first * together, std::min(at_once, groups - first));
          if (first + at_once >= groups && motion.rows % together != 0)
            move(motion.rows - together, 1);
        }
      });
}

}  // namespace

std::unique_ptr<Task> GatherTask(const Workspace& workspace, const Node& node) {
  constexpr int64_t kLongestRow = 4096;
  const auto& gather = node.get<ops::Gather>();
  const TensorType& table = workspace.type(node.inputs[0]);
  const Value& indices = workspace.value(node.inputs[1]);
  if (!indices.is_constant() || gather.batch_axes != 0) return nullptr;
  const int axis = ResolveAxis(gather.axis, table.shape.rank());
  const int64_t inner = ops::AxesFrom(table.shape, axis + 1).count();
  const int64_t lookups = indices.type.shape.count();
  Motion motion{.rows = ops::Axes(table.shape, 0, axis).count(),
                .element_bytes = inner * static_cast<int64_t>(SizeOf(table.dtype)),
                .output_slab = workspace.shape(node.outputs[0]).count() / inner,
                .input_stride = table.shape[axis],
                .output_stride = lookups};
  if (motion.element_bytes >= kPickedBytes || lookups > kLongestRow) return nullptr;
  for (int64_t lookup = 0; lookup < lookups; ++lookup) {
    int64_t index = ops::IntegerAt({&indices.type, indices.data.value().data()}, lookup);
    if (index < 0 && gather.from_back) index += table.shape[axis];
    if (index < 0 || index >= table.shape[axis]) return nullptr;
    motion.moves.emplace_back(lookup, index);
  }
  return MakePickTask(workspace, node, motion);
}

// For those that swap two neighbouring runs of axes, if one of the two is short.
std::unique_ptr<Task> TransposeTask(const Workspace& workspace, const Node& node) {
  const TensorType& input = workspace.type(node.inputs[0]);
  std::vector<int64_t> order = workspace.Integers(node.inputs[1]);
  for (int64_t& axis : order) axis = ResolveAxis(axis, input.shape.rank());
  std::erase_if(order, [&](int64_t axis) { return input.shape[axis] == 1; });
  std::vector<int64_t> sorted = order;
  std::ranges::sort(sorted);
  const auto [first, first_sorted] = std::ranges::mismatch(order, sorted);
  if (first == order.end()) return nullptr;
  const auto last = std::mismatch(order.rbegin(), order.rend(), sorted.rbegin()).first.base();
  const auto middle = std::min_element(first, last);
  if (!std::is_sorted(first, middle) || !std::is_sorted(middle, last) || last[-1] > *first) {
    return nullptr;
  }
  const auto count = [&](auto begin, auto end) {
    int64_t product = 1;
    for (; begin != end; ++begin) product *= input.shape[*begin];
    return product;
  };

  // The slab has `lines` of `length` elements, and will have `length` of `lines`.
  const int64_t lines = count(middle, last);
  const int64_t length = count(first, middle);
  const bool interleaves = lines < length;
  Motion motion{
      .outer = count(order.begin(), first),
      .rows = std::max(lines, length),
      .element_bytes = count(last, order.end()) * static_cast<int64_t>(SizeOf(input.dtype)),
      .input_slab = lines * length,
      .output_slab = lines * length,
      .input_stride = interleaves ? 1 : length,
      .output_stride = interleaves ? lines : 1};
  constexpr int64_t kLongestShortSide = 256;
  const int64_t shorter = std::min(lines, length);
  if (motion.element_bytes >= kPickedBytes || shorter > kLongestShortSide) return nullptr;
  for (int64_t i = 0; i < shorter; ++i) {
    motion.moves.emplace_back(interleaves ? i : i * lines, interleaves ? i * length : i);
  }
  return MakePickTask(workspace, node, motion);
}

}  // namespace octavo
