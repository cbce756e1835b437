#include "octavo/tensor.h"

#include "base/error.h"
#include "base/limits.h"

namespace octavo {
namespace {

struct TypeFacts {
  std::string_view name;
  size_t size;
};

constexpr std::array<TypeFacts, 11> kTypeFacts = {{{"float32", 4},
                                                   {"float16", 2},
                                                   {"int8", 1},
                                                   {"uint8", 1},
                                                   {"int16", 2},
                                                   {"int32", 4},
                                                   {"int64", 8},
                                                   {"bool", 1},
                                                   {"unsupported", 0},
                                                   {"float64", 8},
                                                   {"complex64", 8}}};

}  // namespace

std::string_view ToString(DataType type) { return kTypeFacts.at(static_cast<size_t>(type)).name; }

size_t SizeOf(DataType type) { return kTypeFacts.at(static_cast<size_t>(type)).size; }

void detail::RequireElementType(DataType held, DataType wanted) {
  if (held != wanted) Fail("the tensor holds {}, not {}", ToString(held), ToString(wanted));
}

Shape::Shape(std::initializer_list<int64_t> sizes) : Shape(std::span(sizes.begin(), sizes.end())) {}

Shape::Shape(std::span<const int64_t> sizes) {
  for (const int64_t size : sizes) push_back(size);
}

void Shape::push_back(int64_t size) {
  if (rank_ == kMaxRank) Fail("a shape has more axes than the limit of rank {}", kMaxRank);
  sizes_[rank_++] = size;
}

int64_t Shape::count() const {
  // Empty axes are left out of the checked product, so that strides cannot overflow either.
  int64_t product = 1;
  bool empty = false;
  for (const int64_t size : *this) {
    if (size < 0) Fail("shape {} has a negative dimension", ToString(*this));
    if (size == 0) {
      empty = true;
    } else if (__builtin_mul_overflow(product, size, &product) || product > kMaxElements) {
      Fail("shape {} is too large: the limit is {} elements a tensor", ToString(*this),
           kMaxElements);
    }
  }
  return empty ? 0 : product;
}

std::string ToString(const Shape& shape) {
  std::string text;
  for (const int64_t size : shape) {
    if (!text.empty()) text += ", ";
    text += size == Shape::kOpen ? "?" : std::to_string(size);
  }
  return "[" + text + "]";
}

Tensor::Tensor(DataType dtype, const Shape& shape)
    : dtype_(dtype), shape_(shape), bytes_(static_cast<size_t>(shape.count()) * SizeOf(dtype)) {}

Tensor::Tensor(const TensorView& source)
    : dtype_(source.dtype),
      shape_(source.shape),
      bytes_(static_cast<const std::byte*>(source.data),
             static_cast<const std::byte*>(source.data) + source.byte_size()) {}

}  // namespace octavo
