// Support for fork(). Threads and the CUDA driver do not survive a fork, so the objects that own
// them must detect it. Also, state that the child may still use must not be left locked by a thread
// that exists only in the parent.
#pragma once

#include <atomic>
#include <mutex>

namespace tessera::internal {

// Incremented in each forked child, while the child still has only one thread.
extern int fork_count;

// Tells whether the current process is a forked child of the one that created the stamp.
class ProcessStamp {
 public:
  bool forked() const { return forks_ != fork_count; }

 private:
  int forks_ = fork_count;
};

// While a guard lives, fork() on another thread waits, for at most ten seconds. Guards nest.
class ForkGuard {
 public:
  ForkGuard() { Enter(); }
  ~ForkGuard() { Leave(); }
  ForkGuard(const ForkGuard&) = delete;
  ForkGuard& operator=(const ForkGuard&) = delete;

  static void Enter();
  static void Leave();
};

// A mutex that is held under a ForkGuard. A child finds it unlocked even if fork() gave up waiting.
class ForkSafeMutex {
 public:
  void lock();
  void unlock();

 private:
  // 0 if unlocked, or else the locking process's `fork_count` plus 1.
  std::atomic<int> holder_ = 0;
};

// A value that is created on first use and never destroyed. Use it instead of a function-local
// static, whose initialization lock would hang a child that was forked while another thread was
// creating the value.
template <typename T>
class MadeOnce {
 public:
  // `make` returns a new T.
  template <typename Make>
  T& Get(const Make& make) {
    if (T* const value = value_.load(std::memory_order_acquire)) [[likely]] {
      return *value;
    }
    const std::lock_guard lock(mutex_);
    if (value_ == nullptr) value_ = make();
    return *value_;
  }
  T& Get() {
    return Get([] { return new T; });
  }

 private:
  ForkSafeMutex mutex_;
  std::atomic<T*> value_ = nullptr;
};

}  // namespace tessera::internal
