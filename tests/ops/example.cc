#include "example.h"

#include <cmath>
#include <cstdint>

#include "base/error.h"
#include "support/graph_builder.h"

namespace octavo::testing {
namespace {

long double ValueAt(const Array& array, size_t index) {
  if (array.values.empty()) return 0;
  return array.values.at(array.values.size() == 1 ? 0 : index);
}

template <class Visit>
void ForEachElement(Tensor& tensor, const Visit& visit) {
  const DataType stored = tensor.dtype() == kBool  ? kU8
                          : tensor.dtype() == kF16 ? kI16
                                                   : tensor.dtype();
  Dispatch<kNumbers>(stored, [&]<class T>() {
    T* elements = reinterpret_cast<T*>(tensor.bytes().data());
    for (size_t i = 0; i < tensor.bytes().size() / sizeof(T); ++i) visit(elements[i], i);
  });
}

Tensor ToTensor(const Array& array) {
  Tensor tensor(array.type.dtype, array.type.shape);
  ForEachElement(tensor, [&]<class T>(T& element, size_t index) {
    using Wide = std::conditional_t<std::is_integral_v<T>, int64_t, T>;
    element = static_cast<T>(static_cast<Wide>(ValueAt(array, index)));
  });
  return tensor;
}

bool Matches(long double found, long double wanted, DataType dtype) {
  if (found == wanted || (std::isnan(found) && std::isnan(wanted))) return true;
  return dtype == kF32 && std::isfinite(wanted) &&
         std::abs(found - wanted) <= 1e-5 * std::abs(wanted);
}

void Compare(Tensor& found, const Array& wanted) {
  if (found.shape() != wanted.type.shape) Fail("the result has shape {}", ToString(found.shape()));
  ForEachElement(found, [&](auto element, size_t index) {
    if (!Matches(element, ValueAt(wanted, index), found.dtype())) {
      Fail("element {} is {}, not {}", index, +element, ValueAt(wanted, index));
    }
  });
}

}  // namespace

Array List(const Numbers& values) { return Of<kI32>({std::ssize(values)}, values); }

Array PerChannel(Array array, int axis, const std::vector<float>& scales) {
  array.type.quantization = {scales, std::vector<int32_t>(scales.size()), axis};
  return array;
}

std::string Mismatch(const Example& example, const std::string& kernels) {
  GraphBuilder builder;
  std::vector<ValueId> inputs;
  for (const Array& input : example.inputs) {
    inputs.push_back(builder.Input(ToTensor(input), input.type.quantization));
  }
  std::vector<TensorType> types;
  types.reserve(example.results.size());
  for (const Array& result : example.results) types.push_back(result.type);
  for (const ValueId id : builder.Add(example.op, example.attributes, inputs, types))
    builder.Output(id);

  try {
    std::vector<Tensor> results = builder.Run({.kernels = kernels});
    for (size_t i = 0; i < results.size(); ++i) Compare(results[i], example.results[i]);
  } catch (const Error& error) {
    return error.what();
  }
  return "";
}

}  // namespace octavo::testing
