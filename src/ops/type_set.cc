#include "ops/type_set.h"

#include <vector>

#include "base/error.h"

namespace octavo {

std::string ToString(TypeSet types) {
  std::vector<std::string_view> names;
  for (int code = 0; code <= static_cast<int>(DataType::kComplex64); ++code) {
    const auto type = static_cast<DataType>(code);
    if (types.contains(type)) names.push_back(ToString(type));
  }
  std::string text;
  for (size_t i = 0; i < names.size(); ++i) {
    if (i > 0) text += i + 1 == names.size() ? " or " : ", ";
    text += names[i];
  }
  return text;
}

void FailOnType(DataType type, TypeSet supported) {
  Fail("type {} is not supported here, only {}", ToString(type), ToString(supported));
}

}  // namespace octavo
