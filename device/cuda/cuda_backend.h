#pragma once

#include <memory>
#include <mutex>

#include "tessera/device/cuda/cuda_pages.h"
#include "tessera/device/cuda/pinned_ring.h"
#include "tessera/device/cuda/queue.h"

namespace tessera::internal {

// A slice of a card. Its stream stays in order when the slice moves to other SMs.
class CudaBackend final : public DeviceBackend,
                          public SmUser,
                          private Stream,
                          private GraphCapturer,
                          private StreamLender,
                          private CudaInterop,
                          private StreamTimer {
 public:
  CudaBackend(Card& card, std::string whole_card, std::shared_ptr<Queue> queue);
  ~CudaBackend() override { card_.partition().Leave(this); }

  Stream& stream() override { return *this; }
  PageSource& pages() override { return pages_; }
  int sm_count() override { return sm_count_; }
  bool IsBusy() override;
  absl::Status Launch(KernelCall& call) override;
  std::shared_ptr<FaultRecord> NewFaultRecord() override;
  void Close() override { card_.partition().Leave(this); }

  GraphCapturer* capturer() override { return this; }
  StreamLender* lender() override { return this; }
  CudaInterop* cuda_interop() override { return this; }
  StreamTimer* timer() override { return this; }

  absl::StatusOr<absl::AnyInvocable<void()>> PrepareMove(const SmAssignment& assignment) override;

 private:
  class CudaGraph;

  absl::Status CopyFromHost(void* to, const void* from, size_t bytes) override;
  absl::Status CopyToHost(void* to, const void* from, size_t bytes) override;
  absl::Status CopyFrom(Stream& source, void* to, const void* from, size_t bytes) override;
  absl::StatusOr<std::shared_ptr<Event>> Record() override { return queue()->Record(); }
  absl::Status WaitFor(const std::shared_ptr<Event>& event) override;
  absl::Status Synchronize() override { return queue()->Synchronize(); }
  bool IsIdle() override { return queue()->IsIdle(); }

  absl::StatusOr<std::unique_ptr<CapturedGraph>> Capture(absl::Span<KernelCall> calls) override;

  StreamLoan Lend() override;
  absl::StatusOr<StreamLoan> LendExtra() override;

  absl::Status MakeGuestWait(void* cuda_stream) override;
  absl::Status WaitForGuest(void* cuda_stream) override;
  absl::StatusOr<std::shared_ptr<Event>> RecordOnGuest(void* cuda_stream) override;
  std::shared_ptr<void> BindGuest(GuestSlice& slice) override;
  const std::string& whole_card() const override { return whole_card_; }
  absl::Status RunInContext(absl::FunctionRef<absl::Status()> call) override;
  absl::StatusOr<void*> LibraryHandle(std::string_view library,
                                      absl::FunctionRef<absl::StatusOr<void*>()> create) override {
    return card_.LibraryHandle(library, create);
  }

  std::unique_ptr<Timestamp> RecordTime() override { return queue()->RecordTime(); }

  // Takes only `queue_lock_`, so the caller does not wait for a thread that is queueing work.
  std::shared_ptr<Queue> queue() {
    const std::lock_guard lock(queue_lock_);
    return queue_;
  }
  absl::Status LaunchOn(const Queue& target, KernelCall& call) const;
  StreamLoan LoanOf(std::shared_ptr<void> pin, const std::shared_ptr<Queue>& lent) const;
  absl::Status QueueUpload(void* to, const void* from, size_t bytes);

  Card& card_;
  const std::string whole_card_;
  CudaPages pages_{card_};
  PinnedRing uploads_{card_};
  std::mutex mutex_;  // Held while work is queued, so that none goes to a replaced queue.
  SpinLock queue_lock_;
  std::shared_ptr<Queue> queue_;  // Writing needs both locks; reading needs either one.
  // Not expired while the slice's own stream is lent out.
  std::weak_ptr<void> loan_ ABSL_GUARDED_BY(queue_lock_);
  std::atomic<int> sm_count_ = queue_->assignment().sm_count;
};

}  // namespace tessera::internal
