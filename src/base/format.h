#pragma once

#include <fmt/core.h>

#include <cstdint>
#include <string>
#include <string_view>

namespace octavo {

// The one place where fmt's formatting code is compiled: every other file sees only its light
// core header, and the library does not depend on libfmt at run time.
std::string FormatArguments(fmt::string_view pattern, fmt::format_args arguments);

template <class... Args>
using Pattern = fmt::format_string<const Args&...>;

template <class... Args>
std::string Format(Pattern<Args...> pattern, const Args&... arguments) {
  return FormatArguments(pattern, fmt::make_format_args(arguments...));
}

// A name from a file, in quotes, with anything that a terminal would act on escaped.
std::string Quoted(std::string_view name);
// The same without the quotes, for tables.
std::string Escaped(std::string_view name);

// For example "3.9 MiB".
std::string FormatBytes(uint64_t bytes);

}  // namespace octavo
