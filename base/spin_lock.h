#pragma once

#include <atomic>
#include <chrono>
#include <thread>

namespace tessera::internal {

// For locks that are nearly always held for nanoseconds: it unlocks with a plain store. A waiter
// soon sleeps, so the rare long hold burns no core.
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
