#include "tessera/device/cuda/cuda_backend.h"

#include <array>

namespace tessera::internal {
namespace {

// The driver copies this much into its command buffer, without waiting for the stream.
constexpr size_t kLargestInlineCopy = size_t{64} << 10;

}  // namespace

class CudaBackend::CudaGraph final : public CapturedGraph {
 public:
  CudaGraph(CudaBackend& backend, const SmAssignment& assignment, absl::Span<KernelCall> calls)
      : backend_(backend), assignment_(assignment) {
    for (const KernelCall& call : calls) {
      if (call.plan != nullptr) plans_.push_back(call.plan);
    }
  }
  ~CudaGraph() override {
    // The driver frees a graph that is still running once it has finished.
    if (executable_ != nullptr && !Cu().process.forked()) Cu().cuGraphExecDestroy(executable_);
  }

  absl::Status Instantiate(CUgraph graph) {
    return TESSERA_CU(cuGraphInstantiateWithFlags, &executable_, graph, 0);
  }
  absl::StatusOr<bool> Launch() override {
    const std::lock_guard lock(backend_.mutex_);
    if (backend_.queue_->assignment() != assignment_) return false;
    const CurrentContext current(backend_.card_.context());
    TESSERA_RETURN_IF_ERROR(TESSERA_CU(cuGraphLaunch, executable_, backend_.queue_->stream()));
    return true;
  }

 private:
  CudaBackend& backend_;
  const SmAssignment assignment_;
  std::vector<std::shared_ptr<const KernelPlan>> plans_;
  CUgraphExec executable_ = nullptr;
};

CudaBackend::CudaBackend(Card& card, std::string whole_card, std::shared_ptr<Queue> queue)
    : DeviceBackend({.kernel = &OpDef::cuda,
                     .kernel_name = "CUDA",
                     .memory = {MemorySpace::Kind::kCuda, card.ordinal()}}),
      card_(card),
      whole_card_(std::move(whole_card)),
      queue_(std::move(queue)) {}

absl::Status CudaBackend::LaunchOn(const Queue& target, KernelCall& call) const {
  call.context.cuda = {target.stream(), target.assignment().sm_count, card_.ordinal()};
  return call.op.cuda.run(call.context);
}

absl::Status CudaBackend::Launch(KernelCall& call) {
  const ExitGuard guard;
  if (!guard.admitted()) return ExitingError();
  const std::lock_guard lock(mutex_);
  const CurrentContext current(card_.context());
  return LaunchOn(*queue_, call);
}

absl::Status CudaBackend::RunInContext(absl::FunctionRef<absl::Status()> call) {
  const ExitGuard guard;
  if (!guard.admitted()) return ExitingError();
  const CurrentContext current(card_.context());
  return call();
}

std::shared_ptr<FaultRecord> CudaBackend::NewFaultRecord() {
  const std::shared_ptr<void> memory = card_.NewFaultBuffer();
  if (memory == nullptr) return nullptr;
  return {memory, new (memory.get()) FaultRecord{}};
}

absl::Status CudaBackend::QueueUpload(void* to, const void* from, size_t bytes) {
  const std::lock_guard lock(mutex_);
  const CurrentContext current(card_.context());
  return TESSERA_CU(cuMemcpyHtoDAsync, DevicePointer(to), from, bytes, queue_->stream());
}

absl::Status CudaBackend::CopyFromHost(void* to, const void* from, size_t bytes) {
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

absl::Status CudaBackend::CopyToHost(void* to, const void* from, size_t bytes) {
  const std::shared_ptr<Queue> current_queue = queue();
  // The driver stages this copy through buffers that all slices share. Draining the stream first
  // keeps the copy from holding those buffers while it waits for this slice's kernels.
  TESSERA_RETURN_IF_ERROR(current_queue->Synchronize());
  const CurrentContext current(card_.context());
  TESSERA_RETURN_IF_ERROR(
      TESSERA_CU(cuMemcpyDtoHAsync, to, DevicePointer(from), bytes, current_queue->stream()));
  return current_queue->Synchronize();
}

absl::Status CudaBackend::CopyFrom(Stream& source, void* to, const void* from, size_t bytes) {
  auto& sender = static_cast<CudaBackend&>(source);
  const Card& other = sender.card_;
  if (&other != &card_) {
    // Either card's copy engine may do the work.
    sender.pages_.OpenTo(card_);
    pages_.OpenTo(other);
  }
  const std::lock_guard lock(mutex_);
  const CurrentContext current(card_.context());
  if (&other == &card_) {
    return TESSERA_CU(cuMemcpyDtoDAsync, DevicePointer(to), DevicePointer(from), bytes,
                      queue_->stream());
  }
  return TESSERA_CU(cuMemcpyPeerAsync, DevicePointer(to), card_.context(), DevicePointer(from),
                    other.context(), bytes, queue_->stream());
}

absl::Status CudaBackend::WaitFor(const std::shared_ptr<Event>& event) {
  const std::lock_guard lock(mutex_);
  return queue_->WaitFor(*event);
}

StreamLoan CudaBackend::LoanOf(std::shared_ptr<void> pin,
                               const std::shared_ptr<Queue>& lent) const {
  using Held = std::pair<std::shared_ptr<void>, std::shared_ptr<Queue>>;
  return {lent->stream(), card_.ordinal(), std::make_shared<Held>(std::move(pin), lent)};
}

StreamLoan CudaBackend::Lend() {
  std::shared_ptr<void> pin = card_.partition().Pin(this);
  {
    const std::lock_guard lock(queue_lock_);
    loan_ = pin;
  }
  return LoanOf(std::move(pin), queue());
}

std::shared_ptr<void> CudaBackend::BindGuest(GuestSlice& slice) {
  struct Lease {
    ~Lease() {
      if (outer_context != nullptr) Cu().cuCtxSetCurrent(outer_context);
    }

    std::shared_ptr<void> pin;
    CUcontext outer_context = nullptr;
  };
  auto lease = std::make_shared<Lease>(card_.partition().Pin(this));
  Cu().cuCtxGetCurrent(&lease->outer_context);
  Cu().cuCtxSetCurrent(card_.context());
  const std::shared_ptr<Queue> own = queue();
  slice.id = this;
  slice.device = card_.ordinal();
  slice.green = own->green().handle;
  slice.sm_count = own->assignment().sm_count;
  slice.priority = own->assignment().priority;
  return lease;
}

bool CudaBackend::IsBusy() {
  // In the default capture mode, a stream query from this thread would invalidate a graph that
  // another thread is capturing.
  CUstreamCaptureMode relaxed = CU_STREAM_CAPTURE_MODE_RELAXED;
  Cu().cuThreadExchangeStreamCaptureMode(&relaxed);
  std::unique_lock lock(queue_lock_);
  const bool is_lent = !loan_.expired();
  lock.unlock();
  // A lent stream is not queried here, because the borrower may be capturing a graph on it. Only
  // the stand-in for the driver knows when a query is safe.
  const std::shared_ptr<Queue> own = queue();
  const ExitGuard guard;
  return guard.admitted() && (AreGuestsBusy(this, own->stream()) || (!is_lent && !own->IsIdle()));
}

absl::StatusOr<std::shared_ptr<Event>> CudaBackend::RecordOnGuest(void* cuda_stream) {
  return queue()->RecordOnGuest(static_cast<CUstream>(cuda_stream));
}

absl::StatusOr<StreamLoan> CudaBackend::LendExtra() {
  std::shared_ptr<void> pin = card_.partition().Pin(this);
  TESSERA_ASSIGN_OR_RETURN(const std::shared_ptr<Queue> twin,
                           Queue::Create(card_, queue()->assignment()));
  return LoanOf(std::move(pin), twin);
}

absl::Status CudaBackend::MakeGuestWait(void* cuda_stream) {
  return queue()->MakeGuestWait(static_cast<CUstream>(cuda_stream));
}

absl::Status CudaBackend::WaitForGuest(void* cuda_stream) {
  const std::lock_guard lock(mutex_);
  return queue_->WaitForGuest(static_cast<CUstream>(cuda_stream));
}

// A graph runs on the SMs of the stream that captured it. The capture uses a second stream on the
// slice's SMs, so that other threads can keep running ops on the slice's own stream.
absl::StatusOr<std::unique_ptr<CapturedGraph>> CudaBackend::Capture(absl::Span<KernelCall> calls) {
  const ExitGuard guard;
  if (!guard.admitted()) return ExitingError();
  TESSERA_ASSIGN_OR_RETURN(const std::shared_ptr<Queue> twin,
                           Queue::Create(card_, queue()->assignment()));
  const CurrentContext current(card_.context());
  TESSERA_RETURN_IF_ERROR(
      TESSERA_CU(cuStreamBeginCapture, twin->stream(), CU_STREAM_CAPTURE_MODE_RELAXED));
  absl::Status status;
  for (KernelCall& call : calls) {
    if (status.ok()) status = At(call.op.name, LaunchOn(*twin, call));
  }
  CUgraph captured = nullptr;
  status.Update(TESSERA_CU(cuStreamEndCapture, twin->stream(), &captured));
  auto graph = std::make_unique<CudaGraph>(*this, twin->assignment(), calls);
  if (status.ok()) status = graph->Instantiate(captured);
  if (captured != nullptr) Cu().cuGraphDestroy(captured);
  TESSERA_RETURN_IF_ERROR(status);
  return graph;
}

absl::StatusOr<absl::AnyInvocable<void()>> CudaBackend::PrepareMove(
    const SmAssignment& assignment) {
  if (queue()->assignment() == assignment) return [] {};
  TESSERA_ASSIGN_OR_RETURN(std::shared_ptr<Queue> next, Queue::Create(card_, assignment));
  return [this, next = std::move(next)]() mutable {
    std::unique_lock lock(mutex_);
    const absl::StatusOr<std::shared_ptr<Event>> tail = queue_->Record();
    if (!tail.ok() || !next->WaitFor(**tail).ok()) queue_->Synchronize().IgnoreError();
    {
      const std::lock_guard replacing(queue_lock_);
      queue_.swap(next);
    }
    sm_count_ = queue_->assignment().sm_count;
    lock.unlock();
    card_.Retire(std::move(next));
  };
}

}  // namespace tessera::internal
