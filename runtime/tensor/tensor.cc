// Tensor's methods for querying, waiting and reading.
#include "tessera/runtime/tensor.h"

#include <cstring>

#include "tessera/base/status.h"
#include "tessera/runtime/execution/thread_state.h"
#include "tessera/runtime/tensor/tensor_impl.h"

namespace tessera {
namespace {

using internal::Device;
using internal::Event;
using internal::Invalid;
using internal::Refused;
using internal::TensorImpl;
using internal::TensorState;

// Waits until the tensor's work has at least been queued.
absl::Status WaitUntilIssued(const Tensor& tensor) {
  TESSERA_RETURN_IF_ERROR(tensor.status());
  if (internal::IsSymbolic(tensor)) {
    internal::this_thread.read_while_tracing = true;
    return internal::SymbolicReadError();
  }
  internal::WaitUntilResolved(tensor);
  return tensor.status();
}

// Ops record no events, so an event is recorded when IsReady or OnReady first needs one.
absl::StatusOr<std::shared_ptr<Event>> ComputedEvent(TensorImpl& impl) {
  std::unique_lock lock(impl.device->pending().mutex);
  if (impl.rare != nullptr) return impl.rare->computed;
  lock.unlock();
  TESSERA_ASSIGN_OR_RETURN(std::shared_ptr<Event> event, impl.device->stream().Record());
  lock.lock();
  if (impl.rare == nullptr) {
    impl.rare = std::make_unique<TensorImpl::Rare>();
    impl.rare->computed = std::move(event);
  }
  return impl.rare->computed;
}

}  // namespace

DType Tensor::dtype() const { return is_null() ? DType::kFloat32 : state_->dtype; }

const Shape& Tensor::shape() const {
  static constexpr Shape kScalar;
  return is_null() ? kScalar : state_->shape;
}

std::string_view Tensor::device() const {
  return is_null() || !state_->device ? std::string_view() : state_->device->name();
}

absl::Status Tensor::status() const {
  if (is_null()) {
    return Refused("The tensor is null: it was never assigned, or was moved from. Assign it the ",
                   "result of an op.");
  }
  const TensorState state = state_->state();
  if (state == TensorState::kFailed) return internal::FailureOf(*this)->Read();
  if (state_->device && state_->device->forked()) return internal::ForkedError();
  if (state != TensorState::kIssued) return absl::OkStatus();
  const std::shared_ptr<internal::Failure> late = state_->faults.KnownFailure();
  return late == nullptr ? absl::OkStatus() : late->Read();
}

bool Tensor::IsReady() const {
  if (is_null() || state_->state() == TensorState::kFailed || state_->device->forked()) return true;
  if (state_->state() == TensorState::kSymbolic) internal::this_thread.read_while_tracing = true;
  if (state_->state() != TensorState::kIssued) return false;
  const absl::StatusOr<std::shared_ptr<Event>> event = ComputedEvent(*state_);
  return !event.ok() || (*event)->IsDone();
}

absl::Status Tensor::Wait() const {
  TESSERA_RETURN_IF_ERROR(WaitUntilIssued(*this));
  TESSERA_RETURN_IF_ERROR(state_->device->stream().Synchronize());
  return state_->faults.Settle();
}

void Tensor::OnReady(std::function<void(absl::Status)> done) const {
  if (!done) return;
  if (is_null() || !state_->device || state_->device->forked()) return done(status());
  internal::WhenResolved({this, 1}, [tensor = *this, done = std::move(done)]() mutable {
    Device& device = *tensor.state_->device;
    absl::StatusOr<std::shared_ptr<Event>> event;
    if (absl::Status issued = WaitUntilIssued(tensor); issued.ok()) {
      event = ComputedEvent(*tensor.state_);
    } else {
      event = std::move(issued);
    }
    device.callbacks().Post([tensor, event, done = std::move(done)] {
      const absl::Status status = event.ok() ? (*event)->Wait() : event.status();
      done(status.ok() ? tensor.state_->faults.Settle() : status);
    });
  });
}

absl::StatusOr<size_t> Tensor::CheckRead(DType dtype) const {
  TESSERA_RETURN_IF_ERROR(WaitUntilIssued(*this));
  if (dtype == state_->dtype) return state_->size();
  return Invalid("Cannot read a ", DTypeName(state_->dtype), " tensor as ", DTypeName(dtype),
                 ". Read it as its own type, or Cast it first.");
}

absl::Status Tensor::CopyToHost(DType dtype, void* to, size_t bytes) const {
  TESSERA_ASSIGN_OR_RETURN(const size_t count, CheckRead(dtype));
  if (bytes != state_->bytes() || (to == nullptr && bytes > 0)) {
    return Invalid("Cannot read the ", count, " elements of a ", shape().ToString(),
                   " tensor into room for ", to == nullptr ? 0 : bytes / SizeOf(dtype),
                   ". Use ToVector, or a buffer of the tensor's size.");
  }
  if (bytes == 0) return Wait();
  if (state_->is_host_scalar) {
    std::memcpy(to, state_->data, bytes);
    return absl::OkStatus();
  }
  TESSERA_RETURN_IF_ERROR(state_->device->Perform(internal::Activity::kCopy, "Copy to host", [&] {
    return state_->device->stream().CopyToHost(to, state_->data, bytes);
  }));
  return state_->faults.Settle();
}

}  // namespace tessera
