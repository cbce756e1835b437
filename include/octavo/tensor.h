#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "octavo/export.h"

namespace octavo {

enum class DataType : uint8_t {
  kFloat32,
  kFloat16,
  kInt8,
  kUint8,
  kInt16,
  kInt32,
  kInt64,
  kBool,
  kUnsupported,  // Strings and the like: described, but never computed on.
  kFloat64,      // Like float16, only for inputs and outputs: models compute in float32.
  kComplex64,
};

// The type's name as NumPy spells it.
OCTAVO_API std::string_view ToString(DataType type);
OCTAVO_API size_t SizeOf(DataType type);

template <class T>
inline constexpr DataType kDataTypeOf = std::is_same_v<T, float>     ? DataType::kFloat32
                                        : std::is_same_v<T, int8_t>  ? DataType::kInt8
                                        : std::is_same_v<T, uint8_t> ? DataType::kUint8
                                        : std::is_same_v<T, int16_t> ? DataType::kInt16
                                        : std::is_same_v<T, int32_t> ? DataType::kInt32
                                        : std::is_same_v<T, int64_t> ? DataType::kInt64
                                        : std::is_same_v<T, bool>    ? DataType::kBool
                                                                     : DataType::kUnsupported;

// The sizes of up to eight axes, outermost first. Making or copying one never allocates.
class OCTAVO_API Shape {
 public:
  static constexpr int kMaxRank = 8;
  // In a model's description: a size that its user chooses.
  static constexpr int64_t kOpen = -1;

  Shape() = default;
  Shape(std::initializer_list<int64_t> sizes);
  explicit Shape(std::span<const int64_t> sizes);

  int rank() const { return rank_; }
  int64_t operator[](int axis) const { return sizes_[axis]; }
  int64_t& operator[](int axis) { return sizes_[axis]; }
  int64_t back() const { return sizes_[rank_ - 1]; }
  const int64_t* begin() const { return sizes_.data(); }
  const int64_t* end() const { return sizes_.data() + rank_; }
  void push_back(int64_t size);

  // The number of elements. Throws if a size is negative or the count is past 2^31 - 1.
  int64_t count() const;

  friend bool operator==(const Shape& a, const Shape& b) {
    return std::equal(a.begin(), a.end(), b.begin(), b.end());
  }

 private:
  std::array<int64_t, kMaxRank> sizes_{};
  int rank_ = 0;
};

// For example "[1, 224, 224, 3]", with "?" for an open size.
OCTAVO_API std::string ToString(const Shape& shape);

namespace detail {
OCTAVO_API void RequireElementType(DataType held, DataType wanted);
}

// A dense, row-major array that someone else owns.
struct TensorView {
  DataType dtype = DataType::kFloat32;
  Shape shape;
  const void* data = nullptr;

  size_t byte_size() const { return static_cast<size_t>(shape.count()) * SizeOf(dtype); }

  // Throws unless T is the element type.
  template <class T>
  std::span<const T> values() const {
    detail::RequireElementType(dtype, kDataTypeOf<T>);
    return {static_cast<const T*>(data), static_cast<size_t>(shape.count())};
  }
};

// A dense, row-major array that owns its elements.
class OCTAVO_API Tensor {
 public:
  // All zeros.
  Tensor(DataType dtype, const Shape& shape);
  explicit Tensor(const TensorView& source);

  DataType dtype() const { return dtype_; }
  const Shape& shape() const { return shape_; }
  std::span<std::byte> bytes() { return bytes_; }
  std::span<const std::byte> bytes() const { return bytes_; }
  TensorView view() const { return {dtype_, shape_, bytes_.data()}; }

  // These throw unless T is the element type.
  template <class T>
  std::span<const T> values() const {
    return view().values<T>();
  }
  template <class T>
  std::span<T> values() {
    detail::RequireElementType(dtype_, kDataTypeOf<T>);
    return {reinterpret_cast<T*>(bytes_.data()), bytes_.size() / sizeof(T)};
  }

 private:
  DataType dtype_;
  Shape shape_;
  std::vector<std::byte> bytes_;
};

// One of a model's inputs or outputs.
struct TensorInfo {
  std::string name;
  DataType dtype = DataType::kFloat32;
  Shape shape;          // With Shape::kOpen for the sizes that the model leaves open.
  Shape default_shape;  // The same, with the file's own choice for each open size.
  // A stored integer q stands for scale * (q - zero_point). The scale is 0 if it stands for itself.
  float scale = 0;
  int32_t zero_point = 0;
  // The model leaves even the number of axes open, so both shapes are empty.
  bool open_rank = false;
  // What the file calls each axis, such as "batch", or "" if it has no name.
  std::vector<std::string> axis_names;
};

}  // namespace octavo
