#include "base/error.h"

namespace octavo {

void FailWith(fmt::string_view pattern, fmt::format_args arguments) {
  throw Error(FormatArguments(pattern, arguments));
}

}  // namespace octavo
