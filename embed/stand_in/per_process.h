#pragma once

#include <pthread.h>

#include <atomic>

namespace tessera::stand_in {

// The process-wide instance of T. It is never destroyed, because programs call CUDA even during
// exit. A forked child gets a new instance, so it inherits neither its parent's locks nor its
// parent's charges.
template <typename T>
T& PerProcess() {
  static constinit std::atomic<T*> instance = nullptr;
  T* existing = instance.load(std::memory_order_acquire);
  if (existing != nullptr) [[likely]] {
    return *existing;
  }
  T* made = new T;
  if (!instance.compare_exchange_strong(existing, made)) {
    delete made;
    return *existing;
  }
  pthread_atfork(nullptr, nullptr, [] { instance = nullptr; });
  return *made;
}

}  // namespace tessera::stand_in
