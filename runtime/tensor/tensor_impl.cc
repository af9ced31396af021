#include "tessera/runtime/tensor/tensor_impl.h"

#include <cstring>
#include <deque>

#include "tessera/base/status.h"
#include "tessera/runtime/tensor/failure_scope.h"

namespace tessera::internal {
namespace {

// A bare C++ number, in host memory whatever the device.
class HostScalarBuffer final : public ExternalBuffer, public Recycled<HostScalarBuffer> {
 public:
  HostScalarBuffer(const void* value, size_t bytes) : ExternalBuffer(&bits_) {
    std::memcpy(&bits_, value, bytes);
  }

 private:
  int64_t bits_ = 0;
};

TensorImpl::Rare& RareOf(TensorImpl& tensor) {
  if (tensor.rare == nullptr) tensor.rare = std::make_unique<TensorImpl::Rare>();
  return *tensor.rare;
}

// A waiter may resolve another tensor, and so on along a long chain. Nested calls append to the
// outermost call's queue, so that the chain does not overflow the stack.
void RunWaitersIteratively(std::vector<absl::AnyInvocable<void()>> waiters) {
  thread_local std::deque<absl::AnyInvocable<void()>>* running = nullptr;
  if (waiters.empty()) return;
  if (running != nullptr) {
    for (auto& waiter : waiters) running->push_back(std::move(waiter));
    return;
  }
  std::deque<absl::AnyInvocable<void()>> queue(std::move_iterator(waiters.begin()),
                                               std::move_iterator(waiters.end()));
  running = &queue;
  for (; !queue.empty(); queue.pop_front()) queue.front()();
  running = nullptr;
}

}  // namespace

void Retain(TensorImpl* impl) { impl->references.fetch_add(1, std::memory_order_relaxed); }

void Release(TensorImpl* impl) {
  // A sole owner can skip the atomic decrement.
  if (impl->references.load(std::memory_order_acquire) == 1 ||
      impl->references.fetch_sub(1, std::memory_order_acq_rel) == 1) {
    delete impl;
  }
}

TensorState TensorStateOf(const Tensor& tensor) { return ImplOf(tensor)->state(); }

Device* DeviceOf(const Tensor& tensor) { return ImplOf(tensor)->device.get(); }

const TensorView& ViewOf(const Tensor& tensor) { return *ImplOf(tensor); }

const BufferRef& BufferOf(const Tensor& tensor) { return ImplOf(tensor)->buffer; }

const std::shared_ptr<Failure>& FailureOf(const Tensor& tensor) {
  return ImplOf(tensor)->rare->failure;
}

FailureStage FailureStageOf(const Tensor& tensor) { return ImplOf(tensor)->failure_stage; }

std::shared_ptr<Failure> FirstFailure(Inputs inputs) {
  for (const Tensor* input : inputs) {
    if (!input->is_null() && IsFailed(*input)) return FailureOf(*input);
  }
  return nullptr;
}

const FaultSet& FaultsOf(const Tensor& tensor) { return ImplOf(tensor)->faults; }

bool IsExclusive(const Tensor& tensor) {
  const TensorImpl& impl = *ImplOf(tensor);
  if (impl.references.load(std::memory_order_acquire) != 1 ||
      impl.state() != TensorState::kIssued || impl.rare != nullptr) {
    return false;
  }
  const Buffer* buffer = impl.buffer.get();
  return buffer != nullptr && buffer->pool != nullptr &&
         buffer->references.load(std::memory_order_acquire) == 1 &&
         static_cast<const Block*>(buffer)->guards.empty();
}

Tensor NewTensor(Device* device, DType dtype, const Shape& shape) {
  return NewTensorInline(device, dtype, shape);
}

absl::Status AllocateStorage(const Tensor& tensor, std::string_view owner) {
  TensorImpl& impl = *ImplOf(tensor);
  return AllocateFrom(*impl.device, impl, owner);
}

absl::StatusOr<Tensor> AllocateTensor(Device& device, DType dtype, const Shape& shape,
                                      std::string_view owner) {
  Tensor tensor = NewTensor(&device, dtype, shape);
  TESSERA_RETURN_IF_ERROR(AllocateStorage(tensor, owner));
  return tensor;
}

void BindBuffer(const Tensor& tensor, BufferRef buffer, size_t offset) {
  TensorImpl& impl = *ImplOf(tensor);
  impl.data = buffer.address() == nullptr ? nullptr : buffer.address() + offset;
  impl.buffer = std::move(buffer);
  impl.offset = offset;
}

void ShareStorage(const Tensor& view, const Tensor& source) {
  const TensorImpl& impl = *ImplOf(source);
  BindBuffer(view, impl.buffer, impl.offset);
  ImplOf(view)->faults.Merge(impl.faults);
}

void SetFaults(const Tensor& tensor, FaultSet faults) {
  ImplOf(tensor)->faults = std::move(faults);
}

void MarkSymbolic(const Tensor& tensor) {
  ImplOf(tensor)->state_.store(TensorState::kSymbolic, std::memory_order_relaxed);
}

absl::StatusOr<Tensor> Duplicate(const Tensor& source, std::string_view owner) {
  const TensorImpl& impl = *ImplOf(source);
  TESSERA_ASSIGN_OR_RETURN(Tensor copy,
                           AllocateTensor(*impl.device, impl.dtype, impl.shape, owner));
  TESSERA_RETURN_IF_ERROR(impl.device->CopyWithin(ImplOf(copy)->data, impl.data, impl.bytes()));
  ImplOf(copy)->faults = impl.faults;
  return copy;
}

Tensor NewHostScalar(Device* device, DType dtype, const void* value) {
  Tensor tensor = NewTensor(device, dtype, {});
  ImplOf(tensor)->is_host_scalar = true;
  BindBuffer(tensor, BufferRef(new HostScalarBuffer(value, SizeOf(dtype))));
  return tensor;
}

std::shared_ptr<Failure> NewFailure(Device* device, absl::Status status) {
  if (device == nullptr || device->forked()) return std::make_shared<Failure>(std::move(status));
  std::shared_ptr<Failure> failure = device->failures().Add(std::move(status));
  FailureScope::Record(failure);
  return failure;
}

Tensor FailedTensor(Device* device, std::shared_ptr<Failure> failure) {
  Tensor tensor = NewTensor(device, DType::kFloat32, {});
  TensorImpl& impl = *ImplOf(tensor);
  RareOf(impl).failure = std::move(failure);
  impl.state_.store(TensorState::kFailed, std::memory_order_relaxed);
  return tensor;
}

absl::Status SymbolicReadError() {
  return absl::FailedPreconditionError(
      "Cannot read a tensor made while tracing a Function: it has no value. Return it from the "
      "function, alone or in containers, tuples, optionals or plain structs, and read the result "
      "of the call.");
}

void MarkPending(const Tensor& tensor) {
  TensorImpl& impl = *ImplOf(tensor);
  impl.state_.store(TensorState::kPending, std::memory_order_relaxed);
  impl.failure_stage = FailureStage::kCancelled;
  impl.pending_ticket = impl.device->pending().Add();
}

void MarkStarted(const Tensor& tensor) { ImplOf(tensor)->failure_stage = FailureStage::kStarted; }

void Resolve(const Tensor& tensor, std::shared_ptr<Failure> failure) {
  TensorImpl& impl = *ImplOf(tensor);
  const bool failed = failure != nullptr;
  if (failed) BindBuffer(tensor, {});
  std::vector<absl::AnyInvocable<void()>> waiters;
  PendingTensors& pending = impl.device->pending();
  {
    const std::lock_guard lock(pending.mutex);
    if (impl.rare != nullptr) waiters = std::move(std::exchange(impl.rare, nullptr)->waiters);
    if (failed) RareOf(impl).failure = std::move(failure);
    impl.state_.store(failed ? TensorState::kFailed : TensorState::kIssued,
                      std::memory_order_release);
    pending.Remove(impl.pending_ticket);
  }
  pending.resolved.notify_all();
  RunWaitersIteratively(std::move(waiters));
}

void WhenResolved(absl::Span<const Tensor> tensors, absl::AnyInvocable<void()> next) {
  struct Countdown {
    void Tick() {
      if (--left == 0) next();
    }
    absl::AnyInvocable<void()> next;
    std::atomic<int> left = 1;
  };
  std::shared_ptr<Countdown> countdown;
  absl::AnyInvocable<void()> unshared = std::move(next);
  for (const Tensor& tensor : tensors) {
    if (!IsPending(tensor)) continue;
    TensorImpl& impl = *ImplOf(tensor);
    const std::lock_guard lock(impl.device->pending().mutex);
    if (!IsPending(tensor)) continue;
    if (countdown == nullptr) countdown = std::make_shared<Countdown>(std::exchange(unshared, {}));
    ++countdown->left;
    RareOf(impl).waiters.emplace_back([countdown] { countdown->Tick(); });
  }
  if (countdown == nullptr) {
    unshared();
  } else {
    countdown->Tick();
  }
}

void WaitUntilResolved(const Tensor& tensor) {
  if (!IsPending(tensor)) return;
  PendingTensors& pending = DeviceOf(tensor)->pending();
  std::unique_lock lock(pending.mutex);
  pending.resolved.wait(lock, [&] { return !IsPending(tensor); });
}

void CountCachedCopy(const Tensor& tensor, int change) { ImplOf(tensor)->cached_copies += change; }

int UncachedCopies(const Tensor& tensor) {
  return ImplOf(tensor)->references - ImplOf(tensor)->cached_copies;
}

}  // namespace tessera::internal
