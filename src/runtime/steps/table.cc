// A series of integer operators on one 8-bit or 16-bit tensor is a table, which their references
// fill.

#include <algorithm>
#include <array>
#include <cstring>
#include <memory>
#include <numeric>

#include "ops/elementwise/arithmetic.h"
#include "ops/elementwise/binary.h"
#include "ops/elementwise/conversion.h"
#include "ops/elementwise/rectifier.h"
#include "ops/evaluate.h"
#include "ops/kinds.h"
#include "runtime/chains/link.h"
#include "runtime/steps/flat.h"

namespace octavo {
namespace {

constexpr size_t kLongestSeries = 8;

// The one operand that a node's results depend on, element by element. kAbsent if there is none.
ValueId SoleOperand(const Lowering& lowering, const Node& node) {
  constexpr std::array kBinary = {&ops::kAdd,     &ops::kSub,     &ops::kMul,
                                  &ops::kMaximum, &ops::kMinimum, &ops::kSquaredDifference,
                                  &ops::kPrelu};
  const auto is_scalar = [&](ValueId id) {
    return lowering.value(id).is_constant() && lowering.type(id).shape.count() == 1;
  };
  ValueId operand = IsPointwise(node) ? node.inputs[0] : kAbsent;
  if (std::ranges::find(kBinary, node.op) != kBinary.end()) {
    if (is_scalar(node.inputs[0])) operand = node.inputs[1];
    if (is_scalar(node.inputs[1])) operand = node.inputs[0];
  }
  if (operand == kAbsent || lowering.type(operand).quantization.per_channel() ||
      lowering.type(node.outputs[0]).quantization.per_channel()) {
    return kAbsent;
  }
  return operand;
}

int64_t Entries(const TensorType& input) { return int64_t{1} << 8 * SizeOf(input.dtype); }

bool IsWorthATable(const Lowering& lowering, ValueId id) {
  const TensorType& input = lowering.type(id);
  return kEightBit.contains(input.dtype) ||
         (input.dtype == DataType::kInt16 && lowering.MayHold(id, Entries(input) / 16));
}

// The longest series that ends at `last` and starts from a narrow tensor.
std::vector<const Node*> FindSeries(const Lowering& lowering, const Node& last) {
  std::vector<const Node*> series;
  size_t length = 0;
  for (const Node* node = &last; node != nullptr && series.size() < kLongestSeries;) {
    const ValueId operand = SoleOperand(lowering, *node);
    if (operand == kAbsent || AsLink(lowering, *node)) break;
    series.push_back(node);
    if (IsWorthATable(lowering, operand)) length = series.size();
    node = lowering.Fusible(operand);
  }
  return {series.rend() - static_cast<ptrdiff_t>(length), series.rend()};
}

// Runs a node's reference on `count` values of its sole operand.
AlignedBuffer Evaluate(const Lowering& lowering, const Node& node, const AlignedBuffer& values,
                       int64_t count) {
  const ValueId sole = SoleOperand(lowering, node);
  std::array<TensorType, 2> types;
  std::vector<Operand> operands;
  for (size_t i = 0; i < std::min(node.inputs.size(), IsPointwise(node) ? 1 : types.size()); ++i) {
    const Value& value = lowering.value(node.inputs[i]);
    const bool varies = node.inputs[i] == sole;
    types[i] = {value.type.dtype, varies ? Shape{count} : Shape{}, value.type.quantization};
    operands.push_back({&types[i], varies ? values.data() : value.data.value().data()});
  }
  TensorType type = lowering.type(node.outputs[0]);
  type.shape = {count};
  AlignedBuffer results = lowering.packer()->Allocate(type.byte_size());
  const Result result{&type, results.data()};
  ScratchPool scratch(UINT64_MAX);
  RunReference(node, operands, {&result, 1}, scratch);
  return results;
}

// The mask, if that is all that a table of bytes applies: as it is between int8 and uint8.
std::optional<uint8_t> AsFlip(const uint8_t* table) {
  for (int i = 0; i < 256; ++i) {
    if (table[i] != (i ^ table[0])) return std::nullopt;
  }
  return table[0];
}

template <class Index, size_t kEntryBytes>
void LookUp(const void* input, int64_t count, const std::byte* table, void* output) {
  for (int64_t i = 0; i < count; ++i) {
    std::memcpy(static_cast<std::byte*>(output) + i * kEntryBytes,
                table + static_cast<const Index*>(input)[i] * kEntryBytes, kEntryBytes);
  }
}

template <class Index>
auto LookUpFor(size_t entry_bytes) {
  if (entry_bytes <= 2) return entry_bytes == 1 ? LookUp<Index, 1> : LookUp<Index, 2>;
  return entry_bytes == 4 ? LookUp<Index, 4> : LookUp<Index, 8>;
}

}  // namespace

std::optional<FlatOp> LowerToTable(const Lowering& lowering, const Node& node) {
  FlatOp op{.nodes = FindSeries(lowering, node), .kernel = "table", .cost = 1};
  if (op.nodes.empty()) return std::nullopt;
  op.operands = {SoleOperand(lowering, *op.nodes.front())};
  const TensorType& input = lowering.type(op.operands[0]);
  const bool from_bytes = SizeOf(input.dtype) == 1;
  const int64_t entries = Entries(input);

  auto table = std::make_shared<AlignedBuffer>(entries * SizeOf(input.dtype));
  from_bytes ? std::iota(table->as<uint8_t>(), table->as<uint8_t>() + entries, 0)
             : std::iota(table->as<uint16_t>(), table->as<uint16_t>() + entries, 0);
  for (const Node* link : op.nodes) *table = Evaluate(lowering, *link, *table, entries);

  const size_t entry_bytes = SizeOf(lowering.type(node.outputs[0]).dtype);
  if (!from_bytes || entry_bytes > 1) {
    op.apply = [table, look_up = from_bytes ? LookUpFor<uint8_t>(entry_bytes)
                                            : LookUpFor<uint16_t>(entry_bytes)](
                   const void* a, const void*, int64_t count, void* output) {
      look_up(a, count, table->data(), output);
    };
    return op;
  }

  const std::optional<uint8_t> flip = AsFlip(table->as<uint8_t>());
  op.cost = flip ? 0.05 : 0.5;
  op.apply = [table, flip, &kernels = lowering.kernels()](const void* a, const void*, int64_t count,
                                                          void* output) {
    const auto* bytes = static_cast<const uint8_t*>(a);
    // The flip's last vector overlaps the one before, so it cannot work in place.
    if (flip && a != output) {
      kernels.staging.flip(bytes, count, *flip, static_cast<uint8_t*>(output));
    } else {
      kernels.elementwise.look_up(bytes, count, table->as<uint8_t>(),
                                  static_cast<uint8_t*>(output));
    }
  };
  return op;
}

}  // namespace octavo
