#pragma once

#include <cstddef>
#include <new>
#include <utility>

namespace tessera::internal {

// A base that makes `new T` reuse the memory of the thread's last few deleted T, at a fifth of the
// cost of malloc and free. A debug build keeps none, so that sanitizers see every use after free.
template <typename T>
class Recycled {
 public:
  static void* operator new(size_t bytes) {
    Spares& spares = spares_;
    if (spares.first == nullptr) [[unlikely]]
      return Fresh(bytes);
    ++spares.room;
    return std::exchange(spares.first, spares.first->next);
  }

  static void operator delete(void* memory) {
    Spares& spares = spares_;
    if (spares.room == 0) [[unlikely]]
      return ::operator delete(memory);
    --spares.room;
    spares.first = ::new (memory) Spare{spares.first};
  }

 private:
  struct Spare {
    Spare* next;
  };
  // Without a destructor, so that reaching it takes no check.
  struct Spares {
    Spare* first;
    int room;  // 0 unless the thread has a Sweeper.
  };
  struct Sweeper {
#ifdef NDEBUG
    Sweeper() { spares_.room = 64; }
#endif
    ~Sweeper() {
      spares_.room = 0;
      while (Spare* spare = spares_.first) {
        spares_.first = spare->next;
        ::operator delete(spare);
      }
    }
  };

  [[gnu::noinline]] static void* Fresh(size_t bytes) {
    [[maybe_unused]] thread_local const Sweeper sweeper;
    return ::operator new(bytes);
  }

  static inline constinit thread_local Spares spares_ = {};
};

}  // namespace tessera::internal
