// The internal interface for inspecting tensors and changing their state. Unless a function says
// otherwise, its tensor must not be null.
#pragma once

#include <memory>
#include <string_view>

#include "absl/container/inlined_vector.h"
#include "absl/functional/any_invocable.h"
#include "tessera/base/access.h"
#include "tessera/internal/dtype_sets.h"
#include "tessera/runtime/device.h"
#include "tessera/runtime/kernel.h"
#include "tessera/runtime/tensor.h"

namespace tessera::internal {

using Inputs = absl::Span<const Tensor* const>;
using Outputs = absl::InlinedVector<Tensor, 2>;
using Views = absl::Span<const TensorView* const>;

enum class TensorState : uint8_t {
  kIssued,    // Its kernel has run, or is queued on its device's stream.
  kPending,   // Its op waits for something, such as a collective's peers.
  kFailed,    // Permanent. An issued tensor may also carry a late error: see FaultsOf.
  kSymbolic,  // It stands for a value while a Function is traced.
};

// How far the op of a failed tensor got.
enum class FailureStage : uint8_t {
  kRejected,   // The call failed, so the tensor has no real dtype or shape.
  kCancelled,  // The tensor was pending, and its op never started.
  kStarted,    // The tensor was pending, and its op's side effects had begun.
};

TensorState TensorStateOf(const Tensor& tensor);
inline bool IsIssued(const Tensor& tensor) { return TensorStateOf(tensor) == TensorState::kIssued; }
inline bool IsPending(const Tensor& tensor) {
  return TensorStateOf(tensor) == TensorState::kPending;
}
inline bool IsFailed(const Tensor& tensor) { return TensorStateOf(tensor) == TensorState::kFailed; }
inline bool IsSymbolic(const Tensor& tensor) {
  return TensorStateOf(tensor) == TensorState::kSymbolic;
}

// Equal for the copies of one tensor. A null tensor gives null.
inline const void* IdentityOf(const Tensor& tensor) { return StateOf(tensor); }
// Null if its op could not be placed.
Device* DeviceOf(const Tensor& tensor);
const TensorView& ViewOf(const Tensor& tensor);
// Null for a tensor that is empty, or not issued.
const BufferRef& BufferOf(const Tensor& tensor);
// These two are for a failed tensor.
const std::shared_ptr<Failure>& FailureOf(const Tensor& tensor);
FailureStage FailureStageOf(const Tensor& tensor);
// The first failure among `inputs`, which may be null tensors, or null.
std::shared_ptr<Failure> FirstFailure(Inputs inputs);
// For an issued tensor. See Note [Late errors].
const FaultSet& FaultsOf(const Tensor& tensor);
// Whether the tensor may be overwritten: it is issued, and nothing else refers to it or its buffer.
bool IsExclusive(const Tensor& tensor);

// Making tensors. The functions here that take a tensor modify it, so no other thread may have
// access to that tensor yet.

// Returns a tensor without storage.
Tensor NewTensor(Device* device, DType dtype, const Shape& shape);
// `owner` is for messages, and must outlive the tensor.
absl::Status AllocateStorage(const Tensor& tensor, std::string_view owner);
absl::StatusOr<Tensor> AllocateTensor(Device& device, DType dtype, const Shape& shape,
                                      std::string_view owner);
void BindBuffer(const Tensor& tensor, BufferRef buffer, size_t offset = 0);
// Gives `view` the storage and the late errors of `source`, which is issued.
void ShareStorage(const Tensor& view, const Tensor& source);
void SetFaults(const Tensor& tensor, FaultSet faults);
void MarkSymbolic(const Tensor& tensor);
// Queues a copy of an issued tensor into new storage. No recorder sees it.
absl::StatusOr<Tensor> Duplicate(const Tensor& source, std::string_view owner);
// `value` points to one element.
Tensor NewHostScalar(Device* device, DType dtype, const void* value);

// A failure that the device's Sync reports unless someone reads it. `device` may be null.
std::shared_ptr<Failure> NewFailure(Device* device, absl::Status status);
Tensor FailedTensor(Device* device, std::shared_ptr<Failure> failure);
inline Tensor FailedTensor(Device* device, absl::Status status) {
  return FailedTensor(device, NewFailure(device, std::move(status)));
}

absl::Status SymbolicReadError();

// For a new tensor. Resolve must follow.
void MarkPending(const Tensor& tensor);
// For a pending tensor, whose op begins its side effects.
void MarkStarted(const Tensor& tensor);
// Makes a pending tensor issued or, given a failure, failed, and runs what waited for it.
void Resolve(const Tensor& tensor, std::shared_ptr<Failure> failure);
// Runs `next`, which must not wait for other tensors, once none of `tensors` is pending.
void WhenResolved(absl::Span<const Tensor> tensors, absl::AnyInvocable<void()> next);
void WaitUntilResolved(const Tensor& tensor);

// Records that a cache has taken (+1) or released (-1) a reference to the tensor.
void CountCachedCopy(const Tensor& tensor, int change);
// The number of references to the tensor outside caches.
int UncachedCopies(const Tensor& tensor);

}  // namespace tessera::internal
