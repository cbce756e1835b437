#pragma once

#include <pthread.h>

#include <atomic>

namespace octavo {

// Changes in the child of a fork, where all other threads are gone.
inline int ForkCount() {
  static std::atomic<int> forks = 0;
  [[maybe_unused]] static const int registered = pthread_atfork(nullptr, nullptr, [] { ++forks; });
  return forks.load(std::memory_order_relaxed);
}

}  // namespace octavo
