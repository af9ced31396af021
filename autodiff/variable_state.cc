#include "tessera/autodiff/variable_state.h"

#include "tessera/base/status.h"

namespace tessera::internal {
namespace {

// A variable that is made from a symbolic tensor starts with a failed value. The trace that made it
// assigns the real value when it runs.
Tensor FirstValue(Tensor initial) {
  if (initial.is_null()) return FailedTensor(nullptr, initial.status());
  if (!IsSymbolic(initial)) return initial;
  const absl::Status cause = Refused(
      "A Variable was made from a traced tensor that never got a value. Make it outside the ",
      "Function, or from the result of a call that succeeds.");
  return FailedTensor(DeviceOf(initial), std::make_shared<Failure>(cause));
}

}  // namespace

void DroppedUpdate::Set(std::shared_ptr<Failure> failure) {
  const std::lock_guard lock(mutex_);
  failure_ = std::move(failure);
}

absl::Status DroppedUpdate::Take() {
  const std::lock_guard lock(mutex_);
  return failure_ == nullptr ? absl::OkStatus() : std::exchange(failure_, nullptr)->Read();
}

VariableState::VariableState(Tensor initial, bool trainable)
    : device(initial.is_null() ? nullptr : DeviceOf(initial)),
      dtype(initial.dtype()),
      shape(initial.shape()),
      trainable(trainable),
      value(FirstValue(std::move(initial))) {}

Tensor VariableState::Snapshot() {
  const std::shared_lock lock(mutex);
  return value;
}

absl::Status VariableState::AwaitUpdates() {
  std::shared_lock lock(mutex);
  const Tensor latest = value;
  const std::shared_ptr<DroppedUpdate> outcome = dropped;
  lock.unlock();
  WaitUntilResolved(latest);
  return outcome == nullptr ? absl::OkStatus() : outcome->Take();
}

}  // namespace tessera::internal
