#pragma once

#include <atomic>
#include <chrono>
#include <memory>
#include <mutex>

#include "absl/base/thread_annotations.h"
#include "tessera/base/task_queue.h"
#include "tessera/device/backend.h"

namespace tessera::internal {

// A back end as asynchronous as a card's, which runs the CPU's kernels on a thread of its own.
class QueuedBackend : public DeviceBackend, private Stream, private StreamTimer {
 public:
  // Each task first sleeps for a seeded random time of up to `max_delay`.
  explicit QueuedBackend(std::unique_ptr<PageSource> pages,
                         std::chrono::microseconds max_delay = {}, uint64_t seed = 0);

  Stream& stream() override { return *this; }
  PageSource& pages() override { return *pages_; }
  int sm_count() override { return 0; }
  absl::Status Launch(KernelCall& call) override;
  std::shared_ptr<FaultRecord> NewFaultRecord() override { return std::make_shared<FaultRecord>(); }
  void Close() override { queue_.Join(); }
  StreamTimer* timer() override { return this; }

 protected:
  // Returns a task that runs `call` with its own copy of the arguments. The task may be run many
  // times, on the queue's thread.
  absl::AnyInvocable<void()> Detach(const KernelCall& call);
  void Enqueue(absl::AnyInvocable<void()> task);

 private:
  absl::Status CopyFromHost(void* to, const void* from, size_t bytes) override;
  absl::Status CopyToHost(void* to, const void* from, size_t bytes) override;
  absl::Status CopyFrom(Stream& source, void* to, const void* from, size_t bytes) override;
  absl::StatusOr<std::shared_ptr<Event>> Record() override;
  absl::Status WaitFor(const std::shared_ptr<Event>& event) override;
  absl::Status Synchronize() override;
  bool IsIdle() override { return unfinished_ == 0; }
  std::unique_ptr<Timestamp> RecordTime() override;

  void Delay();

  const std::unique_ptr<PageSource> pages_;
  const std::chrono::microseconds max_delay_;
  const uint64_t seed_;
  std::atomic<uint64_t> delays_ = 0;
  std::atomic<int64_t> unfinished_ = 0;
  std::atomic<size_t> staged_bytes_ = 0;
  std::mutex mutex_;
  // The error of a kernel that had no FaultSink. As on a card, it fails every later wait.
  absl::Status failure_ ABSL_GUARDED_BY(mutex_);
  TaskQueue queue_;  // Declared last, so that it drains before other members are destroyed.
};

}  // namespace tessera::internal
