#include "formats/tflite/sparse.h"

#include <algorithm>
#include <cstring>
#include <numeric>
#include <utility>
#include <vector>

#include "base/error.h"
#include "ops/movement/strided_copy.h"
#include "ops/type_set.h"

namespace octavo::tflite {
namespace {

struct TreeLevel {
  int64_t size = 0;
  // Between neighbours, in the dense tensor.
  int64_t stride = 0;
  bool is_compressed = false;
  std::vector<int32_t> starts;
  std::vector<int32_t> indices;
};

void RequireSound(bool sound) {
  if (!sound) Fail("its sparse layout does not fit its shape or its data");
}

std::vector<int32_t> ReadNumbers(wire::Numbers kind, const void* table, Source& source) {
  RequireSound(table != nullptr);
  const auto widened = [&]<class List>(const List* list) {
    const auto stored = source.Copy(list->values());
    return std::vector<int32_t>(stored.begin(), stored.end());
  };
  if (kind == wire::Numbers_Bytes) return widened(static_cast<const wire::Bytes*>(table));
  if (kind == wire::Numbers_Shorts) return widened(static_cast<const wire::Shorts*>(table));
  RequireSound(kind == wire::Numbers_Ints);
  return widened(static_cast<const wire::Ints*>(table));
}

std::vector<TreeLevel> ReadLevels(const wire::Sparsity& sparsity, const Shape& shape,
                                  Source& source) {
  const std::vector<int32_t> order = source.Copy(sparsity.order());
  const std::vector<int32_t> blocked = source.Copy(sparsity.blocked_axes());
  const int rank = shape.rank();
  RequireSound(std::ssize(blocked) <= rank && order.size() == rank + blocked.size() &&
               order.size() == Count(sparsity.levels()));
  std::vector<int32_t> axes(order.size());
  std::iota(axes.begin(), axes.end(), 0);
  RequireSound(std::ranges::is_permutation(order, axes));

  // By axis, with those inside blocks last.
  std::vector<TreeLevel> by_axis(order.size());
  const ops::Strides strides = ops::StridesOf(shape);
  for (int axis = 0; axis < rank; ++axis) by_axis[axis] = {shape[axis], strides[axis]};
  for (uint32_t level = 0; level < order.size(); ++level) {
    if (order[level] < rank) continue;
    const int32_t axis = blocked[order[level] - rank];
    const int64_t size = sparsity.levels()->Get(level)->size();
    RequireSound(axis >= 0 && axis < rank && size > 0 && by_axis[axis].size % size == 0);
    by_axis[order[level]] = {size, by_axis[axis].stride};
    by_axis[axis] = {by_axis[axis].size / size, by_axis[axis].stride * size};
  }
  std::vector<TreeLevel> levels;
  for (const int32_t axis : order) {
    const wire::Level& stored = *sparsity.levels()->Get(levels.size());
    TreeLevel& level = levels.emplace_back(by_axis[axis]);
    level.is_compressed = stored.is_compressed();
    if (!level.is_compressed) continue;
    level.starts = ReadNumbers(stored.starts_type(), stored.starts(), source);
    level.indices = ReadNumbers(stored.indices_type(), stored.indices(), source);
  }
  return levels;
}

// Returns the number of leaves.
int64_t CheckTree(const std::vector<TreeLevel>& levels) {
  int64_t nodes = 1;
  for (const TreeLevel& level : levels) {
    if (!level.is_compressed) {
      nodes *= level.size;
      continue;
    }
    RequireSound(std::ssize(level.starts) == nodes + 1 && level.starts[0] == 0 &&
                 std::ranges::is_sorted(level.starts) &&
                 level.starts.back() == std::ssize(level.indices) &&
                 level.starts.back() <= nodes * level.size &&
                 std::ranges::all_of(level.indices, [&](int32_t index) {
                   return index >= 0 && index < level.size;
                 }));
    nodes = level.starts.back();
  }
  return nodes;
}

void VisitLeaves(std::span<const TreeLevel> levels, int64_t node, int64_t place,
                 FunctionRef<void(int64_t leaf, int64_t place)> visit) {
  if (levels.empty()) return visit(node, place);
  const TreeLevel& level = levels[0];
  const int64_t first = level.is_compressed ? level.starts[node] : node * level.size;
  const int64_t end = level.is_compressed ? level.starts[node + 1] : first + level.size;
  for (int64_t branch = first; branch < end; ++branch) {
    const int64_t index = level.is_compressed ? level.indices[branch] : branch - first;
    VisitLeaves(levels.subspan(1), branch, place + index * level.stride, visit);
  }
}

bool IsZero(std::span<const std::byte> element) {
  return std::ranges::all_of(element, [](std::byte part) { return part == std::byte{0}; });
}

// In the narrowest type that holds them.
std::pair<wire::Numbers, flatbuffers::Offset<void>> WriteNumbers(
    const std::vector<int32_t>& numbers, flatbuffers::FlatBufferBuilder& builder) {
  const int32_t largest = numbers.empty() ? 0 : std::ranges::max(numbers);
  if (largest > UINT16_MAX)
    return {wire::Numbers_Ints, wire::CreateIntsDirect(builder, &numbers).Union()};
  if (largest > UINT8_MAX) {
    const std::vector<uint16_t> shorts(numbers.begin(), numbers.end());
    return {wire::Numbers_Shorts, wire::CreateShortsDirect(builder, &shorts).Union()};
  }
  const std::vector<uint8_t> bytes(numbers.begin(), numbers.end());
  return {wire::Numbers_Bytes, wire::CreateBytesDirect(builder, &bytes).Union()};
}

}  // namespace

SharedBytes Densified(const wire::Sparsity& sparsity, const SharedBytes& listed,
                      const TensorType& type, Source& source) {
  // Pruning leaves far more than one weight in so many.
  constexpr uint64_t kMostGrowth = 16;
  source.Charge(type.byte_size() / kMostGrowth);
  RequireSound(type.shape.count() > 0);
  const std::vector<TreeLevel> levels = ReadLevels(sparsity, type.shape, source);
  const size_t size = SizeOf(type.dtype);
  RequireSound(CheckTree(levels) * size == listed.size());
  std::vector<std::byte> dense(type.byte_size());
  VisitLeaves(levels, 0, 0, [&](int64_t leaf, int64_t place) {
    std::memcpy(&dense[place * size], listed.data() + leaf * size, size);
  });
  return SharedBytes(std::move(dense));
}

bool IsWorthSparse(const Value& constant) {
  constexpr size_t kLayoutBytes = 400;
  const TensorType& type = constant.type;
  const TypeSet types = DataType::kFloat32 | DataType::kFloat16 | DataType::kInt8;
  if (!constant.data || type.shape.rank() < 2 || type.shape.count() == 0 ||
      !types.contains(type.dtype) || type.quantization.four_bit) {
    return false;
  }
  const size_t size = SizeOf(type.dtype);
  const int64_t depth = type.shape.back();
  size_t bytes = kLayoutBytes + 4 * type.shape.count() / depth;
  for (size_t at = 0; at < type.byte_size(); at += size) {
    if (!IsZero(constant.data->span().subspan(at, size)))
      bytes += size + (depth <= 1 << 8 ? 1 : depth <= 1 << 16 ? 2 : 4);
  }
  return bytes < type.byte_size();
}

// Only the last axis is compressed.
SparseConstant WriteSparse(const Value& constant, flatbuffers::FlatBufferBuilder& builder) {
  const Shape& shape = constant.type.shape;
  const size_t size = SizeOf(constant.type.dtype);
  std::vector<int32_t> starts = {0};
  std::vector<int32_t> indices;
  std::vector<std::byte> listed;
  for (std::span<const std::byte> rest = constant.data.value().span(); !rest.empty();) {
    for (int32_t index = 0; index < shape.back(); ++index, rest = rest.subspan(size)) {
      if (IsZero(rest.first(size))) continue;
      indices.push_back(index);
      listed.insert(listed.end(), rest.begin(), rest.begin() + size);
    }
    starts.push_back(static_cast<int32_t>(indices.size()));
  }
  std::vector<int32_t> order(shape.rank());
  std::iota(order.begin(), order.end(), 0);
  std::vector<flatbuffers::Offset<wire::Level>> levels;
  for (int axis = 0; axis + 1 < shape.rank(); ++axis)
    levels.push_back(wire::CreateLevel(builder, false, static_cast<int32_t>(shape[axis])));
  const auto [starts_kind, starts_table] = WriteNumbers(starts, builder);
  const auto [indices_kind, indices_table] = WriteNumbers(indices, builder);
  levels.push_back(
      wire::CreateLevel(builder, true, 0, starts_kind, starts_table, indices_kind, indices_table));
  return {wire::CreateSparsityDirect(builder, &order, nullptr, &levels),
          SharedBytes(std::move(listed))};
}

}  // namespace octavo::tflite
