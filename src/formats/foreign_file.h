#pragma once

#include <cstddef>
#include <span>
#include <string>

namespace octavo {

// Says what a file that Octavo cannot read seems to be, and what to do about it.
std::string ExplainForeignFile(std::span<const std::byte> file);

}  // namespace octavo
