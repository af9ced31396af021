// Errors that a kernel finds after its op has returned.
//
// Note [Late errors]: each launch that may fail gets a FaultSlot of its own. A tensor carries the
// set of slots that its value depends on, and passes it to whatever is computed or copied from it.
// A read waits for the tensor's stream, by which time all of those launches have finished, and then
// reads their slots. So an error reaches its own tensors and no others, at no cost on the device.
// Slots that turn out clean drop out of the sets, which therefore stay as small as the work in
// flight.
#pragma once

#include <atomic>
#include <deque>
#include <memory>
#include <mutex>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "tessera/device/backend.h"
#include "tessera/runtime/tensor/failures.h"

namespace tessera::internal {

// The outcome of one launch. Thread-safe. A slot is open until Settle has read its record.
class FaultSlot {
 public:
  enum class State { kOpen, kClean, kFailed };

  FaultSlot(std::shared_ptr<FaultRecord> record, std::shared_ptr<UnreadFailures> failures)
      : record_(std::move(record)), failures_(std::move(failures)) {}

  // The record is accessible to kernels on every device of the platform.
  FaultRecord* record() const { return record_.get(); }
  State state() const { return state_.load(std::memory_order_acquire); }
  // Reads the record. The launch must have finished.
  void Settle();
  // Requires State::kFailed.
  const std::shared_ptr<Failure>& failure() const { return failure_; }

 private:
  const std::shared_ptr<FaultRecord> record_;
  const std::shared_ptr<UnreadFailures> failures_;
  std::once_flag settled_;
  std::atomic<State> state_ = State::kOpen;
  std::shared_ptr<Failure> failure_;
};

using FaultSlots = std::vector<std::shared_ptr<FaultSlot>>;

// The launches that a value depends on. Copies are cheap.
class FaultSet {
 public:
  bool empty() const { return slots_ == nullptr; }
  // Adds the slots of `other`. Clean slots are dropped. If some slot has failed, only that one is
  // kept.
  void Merge(const FaultSet& other) {
    if (!other.empty()) [[unlikely]] {
      MergeSlots(other.slots_);
    }
  }
  void Add(std::shared_ptr<FaultSlot> slot);
  // The slots whose launches are not known to have finished.
  FaultSlots OpenSlots() const;

  // The first failure that is known by now, or null.
  std::shared_ptr<Failure> KnownFailure() const;
  // Settles every slot, and returns the first failure. The caller must have waited for the stream
  // of the tensor that has this set.
  absl::Status Settle() const;

 private:
  void MergeSlots(const std::shared_ptr<const FaultSlots>& other);

  std::shared_ptr<const FaultSlots> slots_;  // Without repeats. Null in place of an empty list.
};

// Keeps alive the slots that a device's queued kernels use, and settles them once those kernels
// have run, so that Sync reports an error even if its tensor was dropped. Thread-safe.
class FaultLog {
 public:
  FaultLog(DeviceBackend& backend, std::shared_ptr<UnreadFailures> failures)
      : backend_(backend), failures_(std::move(failures)) {}

  absl::StatusOr<std::shared_ptr<FaultSlot>> NewSlot();
  // Call after queueing a kernel that writes the slot.
  void Add(std::shared_ptr<FaultSlot> slot);
  // Call after queueing a kernel that reads the slots. The launches that write them must precede
  // that kernel on the stream.
  void KeepAlive(const FaultSlots& slots) {
    for (const std::shared_ptr<FaultSlot>& slot : slots) Add(slot);
  }
  // Waits for the work that has been queued, and settles its slots.
  absl::Status Drain();

 private:
  struct Entry {
    std::shared_ptr<FaultSlot> slot;
    std::shared_ptr<Event> done;  // For every few entries only, because events cost time.
  };

  void SettleFirst(int64_t count) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  DeviceBackend& backend_;
  const std::shared_ptr<UnreadFailures> failures_;
  std::mutex mutex_;
  std::deque<Entry> entries_ ABSL_GUARDED_BY(mutex_);
  int64_t added_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace tessera::internal
