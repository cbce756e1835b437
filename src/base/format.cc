#define FMT_HEADER_ONLY
#include "base/format.h"

#include <fmt/format.h>

#include <array>

namespace octavo {

std::string FormatArguments(fmt::string_view pattern, fmt::format_args arguments) {
  return fmt::vformat(pattern, arguments);
}

std::string Quoted(std::string_view name) { return Format("{:?}", name); }

std::string Escaped(std::string_view name) {
  const std::string quoted = Quoted(name);
  return quoted.substr(1, quoted.size() - 2);
}

std::string FormatBytes(uint64_t bytes) {
  if (bytes < 1024) return Format("{} bytes", bytes);
  constexpr std::array kUnits = {"KiB", "MiB", "GiB", "TiB"};
  double size = static_cast<double>(bytes) / 1024;
  size_t unit = 0;
  for (; size >= 1024 && unit + 1 < kUnits.size(); ++unit) size /= 1024;
  return Format("{:.1f} {}", size, kUnits[unit]);
}

}  // namespace octavo
