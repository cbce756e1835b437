#pragma once

#include <cstdint>
#include <memory>

#include "base/function_ref.h"

namespace octavo {

// Workers spin briefly between jobs, since a layer may last only microseconds, and then sleep.
// They start with the first job that can use them, and again in the child after a fork.
class ThreadPool {
 public:
  // `thread` is below size(), and no two tasks run with the same one at the same time.
  using Task = FunctionRef<void(int64_t index, int thread)>;

  // The calling thread counts as one.
  explicit ThreadPool(int threads);
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ~ThreadPool();

  int size() const { return threads_; }

  // Runs `task` for each index below `count`, and rethrows the first exception that any threw.
  // Each thread starts on its own share of consecutive indices, so consecutive layers find their
  // rows in the same core's cache, and then helps the others.
  void Run(int64_t count, Task task);

 private:
  class Share;
  class Crew;

  void AbandonCrewAfterFork();

  int threads_;
  std::unique_ptr<Crew> crew_;
};

}  // namespace octavo
