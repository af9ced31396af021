#pragma once

#include <atomic>
#include <random>

#include "tessera/base/task_queue.h"
#include "tessera/device/stream.h"

namespace tessera::internal {

// A stream as asynchronous as a card's, whose work is the CPU's kernels on a thread of its own.
class QueuedStream : public Stream {
 public:
  explicit QueuedStream(std::chrono::microseconds max_delay = {}, uint64_t seed = 0);

  absl::Status Launch(const Work& work) override;
  absl::Status CopyFromHost(void* to, const void* from, size_t bytes) override;
  absl::Status CopyToHost(void* to, const void* from, size_t bytes) override;
  absl::Status CopyFrom(Stream& source, void* to, const void* from, size_t bytes) override;
  absl::StatusOr<std::shared_ptr<Event>> Record() override;
  absl::Status WaitFor(const std::shared_ptr<Event>& event) override;
  absl::Status Synchronize() override;
  std::unique_ptr<Stamp> NewStamp() override;
  bool IsIdle() override { return unfinished_ == 0; }
  void Close() override { queue_.Join(); }

 private:
  void Enqueue(absl::AnyInvocable<void()> task);
  void Delay();

  const std::chrono::microseconds max_delay_;
  const uint64_t seed_;
  std::atomic<uint64_t> delays_ = 0;
  std::atomic<int64_t> unfinished_ = 0;
  std::atomic<size_t> staged_bytes_ = 0;
  TaskQueue queue_;  // Last, so that it drains before the rest goes.
};

}  // namespace tessera::internal
