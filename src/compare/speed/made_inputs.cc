#include "compare/speed/made_inputs.h"

#include <algorithm>

#include "base/error.h"
#include "base/spelling.h"
#include "data/text.h"
#include "data/values.h"

namespace octavo::report {
namespace {

Tensor MakeInput(const TensorInfo& input, const Shape& shape, uint32_t seed, int integer) {
  if (input.dtype == DataType::kComplex64 || input.dtype == DataType::kUnsupported) {
    return {input.dtype, shape};
  }
  Tensor reals(DataType::kFloat32, shape);
  if (data::Lowercase(input.name).find("mask") != std::string::npos) {
    std::ranges::fill(reals.values<float>(), 1);
    return data::ConvertValues(reals.view(), input, {});
  }
  for (float& value : reals.values<float>()) {
    seed = seed * 1664525 + 1013904223;
    const auto step = static_cast<float>((seed >> 25) + 1);
    value = data::IsFloat(input.dtype) ? step / 128
            : input.scale != 0         ? step * input.scale
                                       : static_cast<float>(integer);
  }
  return data::ConvertValues(reals.view(), input, {});
}

}  // namespace

std::vector<Tensor> MakeInputs(std::span<const TensorInfo> inputs, std::span<const Shape> shapes,
                               int integer, uint64_t max_memory) {
  uint64_t bytes = 0;
  std::vector<Tensor> made;
  for (const TensorInfo& input : inputs) {
    const Shape& shape = shapes[made.size()];
    bytes += shape.count() * (SizeOf(input.dtype) + sizeof(float));
    if (bytes > max_memory) {
      Fail("input {} of shape {} exceeds the limit of {} of working memory ({})",
           Quoted(input.name), ToString(shape), FormatBytes(max_memory), OptionName("max_memory"));
    }
    made.push_back(MakeInput(input, shape, made.size(), integer));
  }
  return made;
}

}  // namespace octavo::report
