#pragma once

#include <cstdint>
#include <string_view>

namespace octavo::tflite {

// The code of every operator that goes by a name of its own.
inline constexpr int32_t kCustomCode = 32;

// Empty for a code that is newer than Octavo.
std::string_view BuiltinName(int32_t code);
// kCustomCode for a name that no builtin operator has.
int32_t BuiltinCode(std::string_view name);

}  // namespace octavo::tflite
