#pragma once

#include <deque>
#include <memory>
#include <mutex>

#include "tessera/device/cuda/card.h"

namespace tessera::internal {

// Stages one stream's host-to-device copies through pinned buffers, so that the caller waits
// neither for the copy nor for the kernels before it.
class PinnedRing {
 public:
  using QueueCopy =
      absl::FunctionRef<absl::Status(size_t offset, const void* pinned, size_t bytes)>;

  explicit PinnedRing(Card& card) : card_(card) {}
  ~PinnedRing();

  // Copies `from` into pinned buffers and calls `queue_copy` for each. Blocks only while 64 MiB of
  // buffers are in flight.
  absl::Status Stage(const void* from, size_t bytes, Stream& stream, QueueCopy queue_copy);

 private:
  struct InFlight {
    std::shared_ptr<void> buffer;
    std::shared_ptr<Event> read;
  };

  absl::StatusOr<std::shared_ptr<void>> TakeBuffer();

  Card& card_;
  std::mutex mutex_;
  std::deque<InFlight> in_flight_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace tessera::internal
