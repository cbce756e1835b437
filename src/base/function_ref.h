#pragma once

#include <type_traits>
#include <utility>

namespace octavo {

template <class Signature>
class FunctionRef;

// A callable that is only borrowed. Unlike std::function it never allocates.
template <class Result, class... Args>
class FunctionRef<Result(Args...)> {
 public:
  template <class Function>
  FunctionRef(const Function& function) requires(!std::is_same_v<Function, FunctionRef>)
      : function_(&function), call_([](const void* target, Args... arguments) -> Result {
          return (*static_cast<const Function*>(target))(std::forward<Args>(arguments)...);
        }) {}

  Result operator()(Args... arguments) const {
    return call_(function_, std::forward<Args>(arguments)...);
  }

 private:
  const void* function_;
  Result (*call_)(const void*, Args...);
};

}  // namespace octavo
