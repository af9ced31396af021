#pragma once

#include <cstddef>
#include <new>
#include <utility>

namespace tessera::internal {

// A base class that gives `new T` a small per-thread free list, at a fifth of the cost of malloc
// and free. A debug build caches nothing, so that sanitizers see every use after free.
template <typename T>
class Recycled {
 public:
  static void* operator new(size_t bytes) {
    FreeList& spares = spares_;
    if (spares.first == nullptr) [[unlikely]]
      return AllocateFromHeap(bytes);
    ++spares.room;
    return std::exchange(spares.first, spares.first->next);
  }

  static void operator delete(void* memory) {
    FreeList& spares = spares_;
    if (spares.room == 0) [[unlikely]]
      return ::operator delete(memory);
    --spares.room;
    spares.first = ::new (memory) Spare{spares.first};
  }

 private:
  struct Spare {
    Spare* next;
  };
  // Trivially destructible, so that accessing the thread_local needs no initialization check.
  struct FreeList {
    Spare* first;
    int room;  // How many more blocks the list may take. 0 unless the thread has a FreeListOwner.
  };
  // Enables the thread's free list, and empties it when the thread exits.
  struct FreeListOwner {
#ifdef NDEBUG
    FreeListOwner() { spares_.room = 64; }
#endif
    ~FreeListOwner() {
      spares_.room = 0;
      while (Spare* spare = spares_.first) {
        spares_.first = spare->next;
        ::operator delete(spare);
      }
    }
  };

  [[gnu::noinline]] static void* AllocateFromHeap(size_t bytes) {
    [[maybe_unused]] thread_local const FreeListOwner free_list_owner;
    return ::operator new(bytes);
  }

  static inline constinit thread_local FreeList spares_ = {};
};

}  // namespace tessera::internal
