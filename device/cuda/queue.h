#pragma once

#include <memory>
#include <vector>

#include "tessera/base/spin_lock.h"
#include "tessera/device/cuda/card.h"

namespace tessera::internal {

// One CUDA stream on a fixed set of SMs, with its events. A slice gets a new one when it moves.
class Queue : public std::enable_shared_from_this<Queue> {
 public:
  static absl::StatusOr<std::shared_ptr<Queue>> Create(Card& card, const SmAssignment& assignment);
  Queue(Card& card, const SmAssignment& assignment) : card_(card), assignment_(assignment) {}
  ~Queue();

  CUstream stream() const { return stream_; }
  const GreenContext& green() const { return green_; }
  const SmAssignment& assignment() const { return assignment_; }

  absl::StatusOr<std::shared_ptr<Event>> Record();
  absl::Status WaitFor(Event& event);
  absl::Status MakeGuestWait(CUstream guest);
  absl::Status WaitForGuest(CUstream guest);
  absl::StatusOr<std::shared_ptr<Event>> RecordOnGuest(CUstream guest);
  std::unique_ptr<Timestamp> RecordTime();
  absl::Status Synchronize();
  bool IsIdle();

 private:
  class QueueEvent;

  absl::StatusOr<std::shared_ptr<Event>> RecordOn(CUstream stream);
  CUcontext context() const { return assignment_.whole_card ? card_.context() : green_.context; }

  Card& card_;
  const SmAssignment assignment_;
  GreenContext green_;  // Null on the whole card.
  CUstream stream_ = nullptr;
  SpinLock lock_;
  std::vector<CUevent> free_events_ ABSL_GUARDED_BY(lock_);
};

}  // namespace tessera::internal
