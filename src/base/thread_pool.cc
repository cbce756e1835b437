#include "base/thread_pool.h"

#include <atomic>
#include <chrono>
#include <exception>
#include <optional>
#include <system_error>
#include <thread>
#include <utility>
#include <vector>

#include "base/bytes.h"
#include "base/error.h"
#include "base/fork.h"
#include "base/limits.h"

namespace octavo {
namespace {

constexpr auto kSpinTime = std::chrono::microseconds(500);
constexpr int kSpinsPerCheck = 128;

void Relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

// Spins for a moment, then lets a thread that shares this core run. True once `ready` is.
bool SpinUntil(FunctionRef<bool()> ready) {
  for (int spin = 0; spin < kSpinsPerCheck; ++spin) {
    if (ready()) return true;
    Relax();
  }
  std::this_thread::yield();
  return false;
}

}  // namespace

// The indices that one thread has yet to start. Both ends share a word, so that its owner can take
// from the front while others take from the back.
class alignas(kCacheLine) ThreadPool::Share {
 public:
  void Assign(uint64_t begin, uint64_t end, const Task& task) {
    task_ = task;
    ends_ = begin | (end << 32);
  }

  bool empty() const { return IsEmpty(ends_); }

  // Runs one index, if any is left.
  bool RunOne(bool from_front, int thread) {
    for (uint64_t ends = ends_; !IsEmpty(ends);) {
      if (ends_.compare_exchange_weak(ends, from_front ? ends + 1 : ends - (uint64_t{1} << 32))) {
        // The job cannot end before this index does, so the task read here is the right one.
        (*task_)(static_cast<int64_t>(from_front ? ends & UINT32_MAX : (ends >> 32) - 1), thread);
        return true;
      }
    }
    return false;
  }

 private:
  static bool IsEmpty(uint64_t ends) { return (ends & UINT32_MAX) == ends >> 32; }

  std::atomic<uint64_t> ends_ = 0;
  std::optional<Task> task_;
};

class ThreadPool::Crew {
 public:
  explicit Crew(int threads) : shares_(threads) {
    try {
      for (int thread = 1; thread < threads; ++thread) {
        workers_.emplace_back([this, thread] { Serve(thread); });
      }
    } catch (const std::system_error& error) {
      Stop();
      Fail("cannot start {} threads: {}", threads, error.what());
    }
  }
  Crew(const Crew&) = delete;
  Crew& operator=(const Crew&) = delete;
  ~Crew() { Stop(); }

  bool lost_in_fork() const { return fork_count_ != ForkCount(); }

  void Run(int64_t count, Task task) {
    unfinished_.store(count, std::memory_order_relaxed);
    const uint64_t threads = shares_.size();
    const auto start = [&](uint64_t thread) { return (count * thread + threads - 1) / threads; };
    for (uint64_t thread = threads; thread-- > 0;) {
      shares_[thread].Assign(start(thread), start(thread + 1), task);
    }
    if (sleepers_ > 0) WakeAll();

    // A worker that is slow to wake holds nobody up: its share is taken over.
    Work(0);
    while (!SpinUntil([this] { return unfinished_ == 0; })) {
    }
    if (failed_) {
      failed_ = false;
      std::rethrow_exception(std::exchange(failure_, nullptr));
    }
  }

 private:
  void Serve(int thread) {
    const auto wanted = [&] { return !shares_[thread].empty() || stopping_; };
    while (!stopping_) {
      const auto deadline = std::chrono::steady_clock::now() + kSpinTime;
      while (!SpinUntil(wanted)) {
        if (std::chrono::steady_clock::now() < deadline) continue;
        const uint32_t seen = wakeups_;
        ++sleepers_;
        if (!wanted()) wakeups_.wait(seen);
        --sleepers_;
        break;
      }
      Work(thread);
    }
  }

  void Work(int thread) {
    int64_t finished = 0;
    for (size_t distance = 0; distance < shares_.size(); ++distance) {
      Share& share = shares_[(thread + distance) % shares_.size()];
      while (RunOne(share, distance == 0, thread)) ++finished;
    }
    if (finished > 0) unfinished_ -= finished;
  }

  bool RunOne(Share& share, bool own, int thread) {
    try {
      return share.RunOne(own, thread);
    } catch (...) {
      if (!failed_.exchange(true)) failure_ = std::current_exception();
      return true;
    }
  }

  void WakeAll() {
    ++wakeups_;
    wakeups_.notify_all();
  }

  void Stop() {
    stopping_ = true;
    WakeAll();
    for (std::thread& worker : workers_) worker.join();
  }

  alignas(kCacheLine) std::atomic<int64_t> unfinished_ = 0;
  alignas(kCacheLine) std::atomic<uint32_t> wakeups_ = 0;
  std::atomic<int> sleepers_ = 0;
  std::atomic<bool> stopping_ = false;
  std::atomic<bool> failed_ = false;
  const int fork_count_ = ForkCount();
  std::exception_ptr failure_;
  std::vector<Share> shares_;
  std::vector<std::thread> workers_;
};

ThreadPool::ThreadPool(int threads) : threads_(threads) {
  if (threads < 1 || threads > kMaxThreads) {
    Fail("the number of threads must be from 1 to {}, not {}", kMaxThreads, threads);
  }
}

ThreadPool::~ThreadPool() { AbandonCrewAfterFork(); }

void ThreadPool::Run(int64_t count, Task task) {
  if (threads_ == 1 || count <= 1) {
    for (int64_t index = 0; index < count; ++index) task(index, 0);
    return;
  }
  AbandonCrewAfterFork();
  if (!crew_) crew_ = std::make_unique<Crew>(threads_);
  crew_->Run(count, task);
}

// The workers do not exist in a forked child, so joining them would hang.
void ThreadPool::AbandonCrewAfterFork() {
  if (crew_ && crew_->lost_in_fork()) {
    [[maybe_unused]] const Crew* abandoned = crew_.release();
  }
}

}  // namespace octavo
