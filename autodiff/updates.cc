#include "tessera/autodiff/updates.h"

#include <algorithm>
#include <vector>

#include "tessera/base/status.h"
#include "tessera/ops/bulk_copy/ops.h"

namespace tessera::internal {
namespace {

// An update with neither value pending.
struct Replacement {
  const Tensor* old_value;
  Tensor* new_value;
};

bool IsKnownToBeGood(const Tensor& tensor) {
  return IsIssued(tensor) && FaultsOf(tensor).OpenSlots().empty() &&
         FaultsOf(tensor).KnownFailure() == nullptr;
}

// Queues a kernel that copies the old values over the new ones if any slot in `open` reports a
// failure. Each new value is then valid whatever those launches report.
absl::Status QueueRollback(absl::Span<const Replacement> replacements, const FaultSlots& open) {
  Device& device = *DeviceOf(*replacements[0].new_value);
  BulkCopyParams copy = {.condition = BulkCopyParams::Condition::kIfAnyFailed};
  for (const std::shared_ptr<FaultSlot>& slot : open) copy.records.push_back(slot->record());
  for (const auto& [old_value, new_value] : replacements) {
    // Without a good value to go back to, the variable keeps the error of the new one.
    if (!IsKnownToBeGood(*old_value)) continue;
    if (!IsExclusive(*new_value)) {
      TESSERA_ASSIGN_OR_RETURN(*new_value, Duplicate(*new_value, "a Variable"));
    }
    SetFaults(*new_value, {});
    const TensorView& target = ViewOf(*new_value);
    if (target.size() > 0) {
      copy.ranges.push_back({ViewOf(*old_value).data, target.data, target.bytes()});
    }
  }
  absl::Status status = LaunchBulkCopy(device, std::move(copy));
  device.faults().KeepAlive(open);
  return status;
}

// Returns a failure if one is known, and all new values must then be dropped. Otherwise makes them
// safe to store, by queueing a rollback for the late errors that are still possible.
std::shared_ptr<Failure> CheckOrQueueRollback(absl::Span<const Replacement> replacements,
                                              LateErrorWatch& late_errors) {
  for (const Replacement& replacement : replacements) {
    const Tensor& value = *replacement.new_value;
    if (IsFailed(value)) return FailureOf(value);
    late_errors.Add(value);
  }
  if (late_errors.faults().empty()) return nullptr;
  for (const Replacement& replacement : replacements) {
    late_errors.AddDevice(DeviceOf(*replacement.new_value));
  }
  late_errors.AwaitUnlessOnOneDevice();
  // Open slots are listed before failures are checked, so that a slot that another thread settles
  // in between is seen by one of the two.
  const FaultSlots open = late_errors.faults().OpenSlots();
  if (std::shared_ptr<Failure> failure = late_errors.faults().KnownFailure()) return failure;
  if (open.empty() || replacements.empty()) return nullptr;
  const absl::Status status = QueueRollback(replacements, open);
  return status.ok() ? nullptr : NewFailure(DeviceOf(*replacements[0].new_value), status);
}

// Updates that wait for pending values. This class refers to no variable, so it finishes without
// taking any variable's mutex.
class PendingUpdates {
 public:
  explicit PendingUpdates(LateErrorWatch late_errors) : late_errors_(std::move(late_errors)) {}

  void Add(Update& update) {
    VariableState& variable = *update.variable;
    if (variable.dropped == nullptr) variable.dropped = std::make_shared<DroppedUpdate>();
    const Tensor outcome = NewTensor(variable.device.get(), variable.dtype, variable.shape);
    MarkPending(outcome);
    entries_.push_back({std::exchange(variable.value, outcome), std::move(update.value), outcome,
                        variable.dropped});
  }

  static void FinishWhenResolved(PendingUpdates updates) {
    std::vector<Tensor> awaited;
    for (const Entry& entry : updates.entries_) {
      if (IsPending(entry.old_value)) awaited.push_back(entry.old_value);
      if (IsPending(entry.new_value)) awaited.push_back(entry.new_value);
    }
    WhenResolved(awaited, [updates = std::move(updates)]() mutable { updates.Finish(); });
  }

 private:
  struct Entry {
    Tensor old_value;
    Tensor new_value;
    Tensor outcome;
    std::shared_ptr<DroppedUpdate> dropped;
  };

  void Finish() {
    std::vector<Replacement> replacements;
    replacements.reserve(entries_.size());
    for (Entry& entry : entries_) replacements.push_back({&entry.old_value, &entry.new_value});
    const std::shared_ptr<Failure> failure = CheckOrQueueRollback(replacements, late_errors_);
    for (Entry& entry : entries_) {
      if (failure != nullptr) entry.dropped->Set(failure);
      const Tensor& value = failure == nullptr ? entry.new_value : entry.old_value;
      if (IsIssued(value)) ShareStorage(entry.outcome, value);
      const std::shared_ptr<Failure> cause = FirstFailure({&value});
      // Release the values first: a thread that waits for the outcome may check the slice's memory
      // use as soon as it wakes.
      entry.old_value = {};
      entry.new_value = {};
      Resolve(entry.outcome, cause);
    }
  }

  std::vector<Entry> entries_;
  LateErrorWatch late_errors_;
};

}  // namespace

std::shared_ptr<Failure> ApplyUpdates(absl::Span<Update> updates, LateErrorWatch& late_errors) {
  for (const Update& update : updates) {
    if (IsIssued(update.value)) late_errors.Add(update.value);
  }
  const bool may_roll_back = !late_errors.faults().empty();
  absl::InlinedVector<Update*, 8> now;
  std::vector<Update*> later;
  absl::InlinedVector<Replacement, 8> replacements;
  for (Update& update : updates) {
    const bool waits =
        IsPending(update.value) || (may_roll_back && IsPending(update.variable->value));
    // A value that has already failed is handled now, so that it fails the other updates.
    if (waits && !IsFailed(update.value)) {
      later.push_back(&update);
    } else {
      now.push_back(&update);
      replacements.push_back({&update.variable->value, &update.value});
    }
  }
  if (std::shared_ptr<Failure> failure = CheckOrQueueRollback(replacements, late_errors))
    return failure;
  for (Update* update : now) update->variable->value = std::move(update->value);
  if (later.empty()) return nullptr;

  PendingUpdates pending(late_errors);
  for (Update* update : later) pending.Add(*update);
  PendingUpdates::FinishWhenResolved(std::move(pending));
  return nullptr;
}

}  // namespace tessera::internal
