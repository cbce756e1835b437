#pragma once

#include <string>
#include <type_traits>

#include "base/format.h"
#include "octavo/error.h"

namespace octavo {

[[noreturn]] void FailWith(fmt::string_view pattern, fmt::format_args arguments);

// Throws an Error. State the cause; callers add the node and the file with InContext.
template <class... Args>
[[noreturn]] void Fail(Pattern<Args...> pattern, const Args&... arguments) {
  FailWith(pattern, fmt::make_format_args(arguments...));
}

// Runs `work`, and puts "<context>: " before the message of any Error that it throws. `context` is
// text, or a function that makes the text only if it is needed.
template <class Context, class Work>
decltype(auto) InContext(const Context& context, const Work& work) {
  try {
    return work();
  } catch (const Error& error) {
    if constexpr (std::is_invocable_v<Context>) {
      Fail("{}: {}", context(), error.what());
    } else {
      Fail("{}: {}", context, error.what());
    }
  }
}

}  // namespace octavo
