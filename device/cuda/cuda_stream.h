#pragma once

#include <memory>
#include <mutex>

#include "tessera/device/cuda/pinned_ring.h"
#include "tessera/device/cuda/queue.h"

namespace tessera::internal {

// A slice's stream. It stays in order when the slice moves to other SMs.
class CudaStream final : public Stream, public SmTenant {
 public:
  CudaStream(Card& card, std::shared_ptr<Queue> queue) : card_(card), queue_(std::move(queue)) {}
  ~CudaStream() override { card_.partition().Leave(this); }

  absl::Status Launch(const Work& work) override;
  absl::Status CopyFromHost(void* to, const void* from, size_t bytes) override;
  absl::Status CopyToHost(void* to, const void* from, size_t bytes) override;
  absl::Status CopyFrom(Stream& source, void* to, const void* from, size_t bytes) override;
  absl::StatusOr<std::shared_ptr<Event>> Record() override { return queue()->Record(); }
  absl::Status WaitFor(const std::shared_ptr<Event>& event) override;
  absl::Status Synchronize() override { return queue()->Synchronize(); }
  bool IsIdle() override { return queue()->IsIdle(); }
  void Close() override { card_.partition().Leave(this); }

  bool runs_cuda() const override { return true; }
  int sm_count() override { return sm_count_; }
  StreamLoan Lend() override;
  absl::StatusOr<StreamLoan> LendExtra() override;
  absl::Status HoldGuest(void* cuda_stream) override;
  absl::Status WaitForGuest(void* cuda_stream) override;
  std::unique_ptr<Stamp> NewStamp() override { return queue()->NewStamp(); }
  absl::StatusOr<std::unique_ptr<Graph>> Capture(
      absl::FunctionRef<absl::Status(const CudaTarget&)> launch_kernels) override;
  std::shared_ptr<void> NewMailbox() override { return card_.NewMailbox(); }

  absl::StatusOr<absl::AnyInvocable<void()>> PrepareMove(const SmSeat& seat) override;

 private:
  std::shared_ptr<Queue> queue() {
    const std::lock_guard lock(mutex_);
    return queue_;
  }

  StreamLoan LoanOf(std::shared_ptr<void> pin, const std::shared_ptr<Queue>& lent) const;
  absl::Status QueueUpload(void* to, const void* from, size_t bytes);

  Card& card_;
  PinnedRing uploads_{card_};
  std::mutex mutex_;  // Held while work is queued, so that none goes to a replaced queue.
  std::shared_ptr<Queue> queue_;
  std::atomic<int> sm_count_ = queue_->seat().sm_count;
};

}  // namespace tessera::internal
