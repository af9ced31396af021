// Sharing tasks among threads that each need scratch memory of their own.
#pragma once

#include <algorithm>
#include <atomic>
#include <mutex>

#include "tessera/device/kernel_plans.h"

namespace tessera::internal::cpu {

// The first error among those of several threads.
class FirstError {
 public:
  void Update(const absl::Status& status) {
    if (status.ok()) return;
    const std::lock_guard lock(mutex_);
    status_.Update(status);
  }
  // Call this only after all threads have finished, because it does not take the lock.
  absl::Status Take() { return std::move(status_); }

 private:
  std::mutex mutex_;
  absl::Status status_;
};

// Returns the size for Kernel::scratch: `bytes` for each thread. If that would take over half of
// the slice's remaining memory, fewer threads get scratch memory, but always at least one.
inline size_t ScratchForTasks(const KernelContext& c, int64_t tasks, size_t bytes) {
  const int64_t threads = c.plans == nullptr ? 1 : c.plans->backend().thread_count();
  const auto affordable = static_cast<int64_t>(c.scratch_bytes / 2 / bytes);
  return bytes * std::max<int64_t>(1, std::min({threads, tasks, affordable}));
}

// Calls `run(task, scratch)` for each task, on as many threads as have `bytes` of scratch memory.
// With `are_light`, all tasks run on the calling thread.
template <typename Run>
absl::Status ForEachTask(const KernelContext& c, int64_t tasks, size_t bytes, bool are_light,
                         const Run& run) {
  const auto workers = static_cast<int64_t>(c.scratch_bytes / bytes);
  std::atomic<int64_t> next = 0;
  FirstError error;
  c.ParallelFor(workers, are_light ? workers : 1, [&](int64_t worker, int64_t) {
    void* const scratch = static_cast<char*>(c.scratch) + worker * bytes;
    for (int64_t task = next++; task < tasks; task = next++) error.Update(run(task, scratch));
  });
  return error.Take();
}

}  // namespace tessera::internal::cpu
