#pragma once

#include <condition_variable>
#include <cstdint>
#include <mutex>
#include <vector>

#include "absl/base/thread_annotations.h"

namespace tessera::internal {

// Counts a device's tensors whose ops wait for something, such as a collective's peers.
class PendingTensors {
 public:
  // Returns a ticket for Remove.
  int64_t Add();
  void Remove(int64_t ticket) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex);
  int64_t count();
  // Waits for the tensors that are pending now, and not for any that are added meanwhile.
  void WaitForEarlier();

  // Also guards TensorImpl::Rare of the device's tensors, which holds their waiters.
  std::mutex mutex;
  std::condition_variable resolved;

 private:
  struct Waiter {
    int64_t first_later_ticket;
    int64_t remaining;
  };

  int64_t next_ticket_ ABSL_GUARDED_BY(mutex) = 0;
  int64_t count_ ABSL_GUARDED_BY(mutex) = 0;
  std::vector<Waiter*> waiters_ ABSL_GUARDED_BY(mutex);
};

}  // namespace tessera::internal
