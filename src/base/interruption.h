#pragma once

#include <utility>

#include "base/function_ref.h"

namespace octavo {

// While one lives, runs on this thread call `check` before each step. Throwing from it stops them.
class Interruption {
 public:
  explicit Interruption(FunctionRef<void()> check)
      : check_(check), outer_(std::exchange(Innermost(), this)) {}
  Interruption(const Interruption&) = delete;
  Interruption& operator=(const Interruption&) = delete;
  ~Interruption() { Innermost() = outer_; }

  static void Check() {
    if (const Interruption* current = Innermost()) current->check_();
  }

 private:
  static const Interruption*& Innermost() {
    thread_local const Interruption* innermost = nullptr;
    return innermost;
  }

  FunctionRef<void()> check_;
  const Interruption* outer_;
};

}  // namespace octavo
