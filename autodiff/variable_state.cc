#include "tessera/autodiff/variable_state.h"

#include <algorithm>

#include "tessera/base/status.h"

namespace tessera::internal {
namespace {

// No recorder sees this.
absl::StatusOr<Tensor> Duplicate(const TensorView& source, Device& device) {
  Tensor copy = NewTensor(&device, source.dtype, source.shape);
  TESSERA_RETURN_IF_ERROR(AllocateStorage(*ImplOf(copy), "a Variable"));
  TESSERA_RETURN_IF_ERROR(device.CopyWithin(ImplOf(copy)->data, source.data, source.bytes()));
  return copy;
}

Tensor Checked(Tensor initial) {
  if (initial.is_null()) return FailedTensor(nullptr, NewFailure(nullptr, initial.status()));
  if (ImplOf(initial)->state() != State::kSymbolic) return initial;
  Device* device = DeviceOf(initial);
  return FailedTensor(device,
                      NewFailure(device, Refused("A Variable was made from a value that is "
                                                 "being traced. Make it outside the Function.")));
}

}  // namespace

VariableState::VariableState(Tensor initial, bool trainable)
    : device(initial.is_null() ? nullptr : ImplOf(initial)->device),
      dtype(initial.dtype()),
      shape(initial.shape()),
      trainable(trainable) {
  values_.push_back(Checked(std::move(initial)));
}

void VariableState::DropFailedUpdates() {
  while (values_.size() > 1 && ImplOf(values_.back())->state() == State::kFailed) {
    dropped_ = ImplOf(values_.back())->failure();
    values_.pop_back();
  }
  const auto newest = std::find_if(values_.rbegin(), values_.rend(), IsIssued);
  if (newest != values_.rend()) values_.erase(values_.begin(), newest.base() - 1);
}

const Tensor& VariableState::Value() {
  DropFailedUpdates();
  // The last Function that used the home has gone.
  if (!home_.is_null() && ImplOf(home_)->references == 1) {
    if (home_is_current_) values_ = {home_};
    home_ = {};
    home_is_current_ = false;
  }
  if (values_.empty() || (home_is_current_ && !IsIssued(values_.back()))) {
    absl::StatusOr<Tensor> copy = Duplicate(*ImplOf(home_), *device);
    values_ = {copy.ok() ? *std::move(copy)
                         : FailedTensor(device.get(), NewFailure(device.get(), copy.status()))};
  }
  return values_.back();
}

absl::Status VariableState::SetValue(Tensor value) {
  if (IsIssued(value)) {
    values_.clear();
  } else if (home_is_current_) {
    // The old value must be at hand in case the new one fails.
    TESSERA_RETURN_IF_ERROR(Value().status());
  } else {
    DropFailedUpdates();
  }
  values_.push_back(std::move(value));
  home_is_current_ = false;
  return absl::OkStatus();
}

bool VariableState::IsSettled() {
  DropFailedUpdates();
  return home_is_current_ || IsIssued(values_.back());
}

absl::Status VariableState::TakeFailure() {
  DropFailedUpdates();
  return dropped_ == nullptr ? absl::OkStatus() : std::exchange(dropped_, nullptr)->Read();
}

absl::StatusOr<Tensor> VariableState::GoHome() {
  if (!home_is_current_) {
    const TensorImpl& value = *ImplOf(values_.back());
    if (!home_.is_null()) {
      TESSERA_RETURN_IF_ERROR(device->CopyWithin(ImplOf(home_)->data, value.data, value.bytes()));
    } else if (value.IsExclusive()) {
      home_ = values_.back();
    } else {
      TESSERA_ASSIGN_OR_RETURN(home_, Duplicate(value, *device));
    }
  }
  home_is_current_ = true;
  values_.clear();
  return home_;
}

void AnnounceRead(const VariableRef& variable, const Tensor& snapshot) {
  for (Recorder* recorder = this_thread.recorder; recorder != nullptr; recorder = recorder->outer) {
    static_cast<VariableRecorder*>(recorder)->RecordRead(variable, snapshot);
  }
}

}  // namespace tessera::internal
