#pragma once

#include <atomic>
#include <chrono>
#include <thread>

namespace tessera::internal {

// A lock for critical sections that nearly always last nanoseconds. Unlocking is a plain store. A
// waiter spins briefly and then sleeps, so that a rare long hold does not keep a core busy.
class SpinLock {
 public:
  bool try_lock() { return !locked_.exchange(true, std::memory_order_acquire); }
  void lock() {
    if (!try_lock()) [[unlikely]]
      Contend();
  }
  void unlock() { locked_.store(false, std::memory_order_release); }

 private:
  [[gnu::noinline]] void Contend() {
    for (int64_t tries = 0; locked_.load(std::memory_order_relaxed) || !try_lock(); ++tries) {
      if (tries < 200) {
        __builtin_ia32_pause();
      } else {
        std::this_thread::sleep_for(std::chrono::microseconds(20));
      }
    }
  }

  std::atomic<bool> locked_ = false;
};

}  // namespace tessera::internal
