#include "tessera/device/cuda/cuda_stream.h"

#include <array>

namespace tessera::internal {
namespace {

// The driver copies this much into its command buffer, without waiting for the stream.
constexpr size_t kLargestInlineCopy = size_t{64} << 10;

class CudaGraph final : public Graph {
 public:
  CudaGraph(Card& card, std::shared_ptr<Queue> queue) : card_(card), queue_(std::move(queue)) {}
  ~CudaGraph() override {
    if (executable_ != nullptr) Cu().cuGraphExecDestroy(executable_);
  }

  absl::Status Instantiate(CUgraph graph) {
    return TESSERA_CU(cuGraphInstantiateWithFlags, &executable_, graph, 0);
  }
  absl::Status Launch() override {
    const CurrentContext current(card_.context());
    return TESSERA_CU(cuGraphLaunch, executable_, queue_->stream());
  }

 private:
  Card& card_;
  const std::shared_ptr<Queue> queue_;
  CUgraphExec executable_ = nullptr;
};

}  // namespace

absl::Status CudaStream::Launch(const Work& work) {
  const ExitGuard guard;
  if (!guard.admitted()) return ExitingError();
  const std::lock_guard lock(mutex_);
  const CurrentContext current(card_.context());
  return work.RunOnCuda({queue_->stream(), queue_->seat().sm_count, card_.ordinal()});
}

absl::Status CudaStream::QueueUpload(void* to, const void* from, size_t bytes) {
  const std::lock_guard lock(mutex_);
  const CurrentContext current(card_.context());
  return TESSERA_CU(cuMemcpyHtoDAsync, DevicePointer(to), from, bytes, queue_->stream());
}

absl::Status CudaStream::CopyFromHost(void* to, const void* from, size_t bytes) {
  if (bytes > kLargestInlineCopy) {
    return uploads_.Stage(from, bytes, *this, [&](size_t offset, const void* pinned, size_t count) {
      return QueueUpload(static_cast<char*>(to) + offset, pinned, count);
    });
  }
  TESSERA_RETURN_IF_ERROR(QueueUpload(to, from, bytes));
  // If the caller's memory happens to be pinned, the driver reads it only later.
  CUmemorytype type = {};
  Cu().cuPointerGetAttributes(1, std::array{CU_POINTER_ATTRIBUTE_MEMORY_TYPE}.data(),
                              std::array<void*, 1>{&type}.data(), DevicePointer(from));
  return type == CU_MEMORYTYPE_HOST ? Synchronize() : absl::OkStatus();
}

absl::Status CudaStream::CopyToHost(void* to, const void* from, size_t bytes) {
  const std::shared_ptr<Queue> current_queue = queue();
  // The driver stages this through buffers that all slices share. Draining our own stream first
  // means that we never sit on those while our kernels run.
  TESSERA_RETURN_IF_ERROR(current_queue->Synchronize());
  const CurrentContext current(card_.context());
  TESSERA_RETURN_IF_ERROR(
      TESSERA_CU(cuMemcpyDtoHAsync, to, DevicePointer(from), bytes, current_queue->stream()));
  return current_queue->Synchronize();
}

absl::Status CudaStream::CopyFrom(Stream& source, void* to, const void* from, size_t bytes) {
  const Card& other = static_cast<CudaStream&>(source).card_;
  const std::lock_guard lock(mutex_);
  const CurrentContext current(card_.context());
  if (&other == &card_) {
    return TESSERA_CU(cuMemcpyDtoDAsync, DevicePointer(to), DevicePointer(from), bytes,
                      queue_->stream());
  }
  return TESSERA_CU(cuMemcpyPeerAsync, DevicePointer(to), card_.context(), DevicePointer(from),
                    other.context(), bytes, queue_->stream());
}

absl::Status CudaStream::WaitFor(const std::shared_ptr<Event>& event) {
  const std::lock_guard lock(mutex_);
  return queue_->WaitFor(*event);
}

StreamLoan CudaStream::LoanOf(std::shared_ptr<void> pin, const std::shared_ptr<Queue>& lent) const {
  using Held = std::pair<std::shared_ptr<void>, std::shared_ptr<Queue>>;
  return {lent->stream(), card_.ordinal(), std::make_shared<Held>(std::move(pin), lent)};
}

StreamLoan CudaStream::Lend() {
  std::shared_ptr<void> pin = card_.partition().Pin(this);
  return LoanOf(std::move(pin), queue());
}

absl::StatusOr<StreamLoan> CudaStream::LendExtra() {
  std::shared_ptr<void> pin = card_.partition().Pin(this);
  TESSERA_ASSIGN_OR_RETURN(const std::shared_ptr<Queue> twin,
                           Queue::Create(card_, queue()->seat()));
  return LoanOf(std::move(pin), twin);
}

absl::Status CudaStream::HoldGuest(void* cuda_stream) {
  return queue()->HoldGuest(static_cast<CUstream>(cuda_stream));
}

absl::Status CudaStream::WaitForGuest(void* cuda_stream) {
  const std::lock_guard lock(mutex_);
  return queue_->WaitForGuest(static_cast<CUstream>(cuda_stream));
}

// A graph runs on the SMs of the stream that captured it. A twin of the slice's stream captures,
// so that other threads' ops on the slice go on meanwhile.
absl::StatusOr<std::unique_ptr<Graph>> CudaStream::Capture(
    absl::FunctionRef<absl::Status(const CudaTarget&)> launch_kernels) {
  const ExitGuard guard;
  if (!guard.admitted()) return ExitingError();
  const std::shared_ptr<Queue> own = queue();
  TESSERA_ASSIGN_OR_RETURN(const std::shared_ptr<Queue> twin, Queue::Create(card_, own->seat()));
  const CurrentContext current(card_.context());
  TESSERA_RETURN_IF_ERROR(
      TESSERA_CU(cuStreamBeginCapture, twin->stream(), CU_STREAM_CAPTURE_MODE_RELAXED));
  absl::Status status = launch_kernels({twin->stream(), own->seat().sm_count, card_.ordinal()});
  CUgraph captured = nullptr;
  status.Update(TESSERA_CU(cuStreamEndCapture, twin->stream(), &captured));
  auto graph = std::make_unique<CudaGraph>(card_, own);
  if (status.ok()) status = graph->Instantiate(captured);
  if (captured != nullptr) Cu().cuGraphDestroy(captured);
  TESSERA_RETURN_IF_ERROR(status);
  return graph;
}

absl::StatusOr<absl::AnyInvocable<void()>> CudaStream::PrepareMove(const SmSeat& seat) {
  if (queue()->seat() == seat) return [] {};
  TESSERA_ASSIGN_OR_RETURN(std::shared_ptr<Queue> next, Queue::Create(card_, seat));
  return [this, next = std::move(next)]() mutable {
    std::unique_lock lock(mutex_);
    const absl::StatusOr<std::shared_ptr<Event>> tail = queue_->Record();
    if (!tail.ok() || !next->WaitFor(**tail).ok()) queue_->Synchronize().IgnoreError();
    queue_.swap(next);
    sm_count_ = queue_->seat().sm_count;
    lock.unlock();
    card_.Retire(std::move(next));
  };
}

}  // namespace tessera::internal
